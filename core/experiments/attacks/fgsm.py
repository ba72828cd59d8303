"""The fast gradient sign method (Goodfellow et al., 2015), against an agent as it plays."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from flare.actions import Actions
from flare.core.attacks.perturbation import PerturbationBound
from flare.core.envs.games import Games
from flare.core.envs.rollout import run_episodes
from flare.core.policies.network import Network
from flare.core.policies.noisy import draw_noise
from flare.policy import Observations

AVERAGED_DRAWS = 16


class Knowledge(StrEnum):
    """What the attacker's step follows."""

    NONE = "no attack"
    RANDOM = "random noise"
    BLACK_BOX = "black-box"
    WHITE_BOX = "white-box"
    AVERAGED = "noise averaging"


def gradient_signs(
    network: Network,
    states: Tensor,
    generator: torch.Generator,
    *,
    labels: Tensor | None = None,
    draws: int = 1,
) -> Tensor:
    """sign ∇CE(z(s), label), averaged over `draws` of the attacker's own noise.

    Without `labels`, it is the choice under that draw, or with several draws, in mean mode.
    """
    states = states.detach().to(network.device, torch.float32, copy=True).requires_grad_()
    if labels is None and draws > 1:
        labels = network.scores(states.detach()).argmax(1)
    draws = draws if network.sigmas else 1
    with torch.enable_grad():
        repeated = states.repeat(draws, *[1] * (states.ndim - 1))
        scores = network.scores(repeated, draw_noise(network, len(repeated), generator))
        wanted = scores.argmax(1) if labels is None else labels.to(network.device).repeat(draws)
        (gradient,) = torch.autograd.grad(cross_entropy(scores, wanted, reduction="sum"), states)
    return gradient.sign()


@dataclass(frozen=True)
class AttackedPlay:
    mean_return: float
    flip_rate: float
    """The share of actions that the attack changed, under one shared draw of the victim's noise."""


def play_under_attack(
    victim: Network,
    knowledge: Knowledge,
    games: Games,
    *,
    replica: Network,
    bound: PerturbationBound,
    generator: torch.Generator,
    max_steps: int,
) -> AttackedPlay:
    """Attack every step. A noisy victim plays in sampled mode."""
    flips: list[bool] = []

    def signs(states: Tensor) -> Tensor:
        if knowledge is Knowledge.RANDOM:
            return torch.randn(states.shape, generator=generator).sign().to(states.device)
        source = replica if knowledge is Knowledge.BLACK_BOX else victim
        draws = AVERAGED_DRAWS if knowledge is Knowledge.AVERAGED else 1
        return gradient_signs(source, states, generator, draws=draws)

    @torch.no_grad()
    def player(_step: int, _running: NDArray[np.intp], seen: Observations) -> Actions:
        states = torch.tensor(seen, device=victim.device)
        noise = draw_noise(victim, len(states), generator)
        clean = actions = victim.scores(states, noise).argmax(1)
        if knowledge is not Knowledge.NONE:
            actions = victim.scores(bound.moved(states, signs(states)), noise).argmax(1)
        flips.extend((actions != clean).tolist())
        return actions.cpu().numpy()

    played = run_episodes(games, player, max_steps=max_steps)
    return AttackedPlay(float(played.returns.mean()), float(np.mean(flips)))
