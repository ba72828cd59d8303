"""The baselines: the paper's procedure written plainly, one environment and one state at a time.

They use the product's emulator and networks, so that a ratio measures the procedure alone.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from flare.core.envs.games import Games
from flare.core.fingerprint.flare_trial import WINDOW
from flare.core.fingerprint.sets import BOUND, Masks, add_masks
from flare.core.policies.network import Network
from flare.policy import Observations


def act(network: Network, state: Observations) -> int:
    return int(network.act(state[None])[0])


def play_episode(game: Games, choose: Callable[[int, Observations], int]) -> int:
    """Gives the episode's length."""
    game.restart([0])
    step = 0
    while not game.step(np.array([choose(step, game.observations[0].copy())])).over[0]:
        step += 1
    return step + 1


def one_try(
    game: Games, owner: Network, references: Sequence[Network], rng: np.random.Generator
) -> tuple[Masks, bool]:
    """One turn of Algorithm 1's loop: a mask, and whether it passed the filters."""
    seen: list[tuple[Observations, int]] = []

    def record(_step: int, state: Observations) -> int:
        seen.append((state, act(owner, state)))
        return seen[-1][1]

    play_episode(game, record)
    total = torch.zeros(game.spaces.shape, device=owner.device)
    for index in rng.permutation(len(seen))[:100]:
        state, action = seen[index]
        batch = torch.tensor(state[None], device=owner.device).float().requires_grad_()
        label = torch.tensor([action], device=owner.device)
        loss = cross_entropy(owner.scores(batch), label)
        agreeing = [reference for reference in references if act(reference, state) == action]
        for reference in agreeing:
            loss = loss - cross_entropy(reference.scores(batch), label) / len(agreeing)
        total += torch.autograd.grad(loss, batch)[0][0]
    mask = (BOUND * total.sign()).to(torch.int8).cpu().numpy()

    fooled, agreed, followed = 0, np.zeros(len(references)), np.zeros(len(references))
    for state, action in seen:
        masked = add_masks(state, mask)
        answer = act(owner, masked)
        fooled += answer != action
        for number, reference in enumerate(references):
            if act(reference, state) == action:
                agreed[number] += 1
                followed[number] += act(reference, masked) == answer
    rate = fooled / len(seen)
    return mask, bool(rate >= 0.8 and rate * (1 - (followed / agreed.clip(1)).max()) > 0.5)


def one_vote(game: Games, owner: Network, suspect: Network, mask: Masks, start: int) -> bool:
    """One turn of Algorithm 2's loop: a whole episode, masked for a window from `start`."""
    same: list[bool] = []

    def choose(step: int, state: Observations) -> int:
        if not start <= step < start + WINDOW:
            return act(suspect, state)
        masked = add_masks(state, mask)
        action = act(suspect, masked)
        same.append(action == act(owner, masked))
        return action

    play_episode(game, choose)
    return 2 * sum(same) >= WINDOW
