"""What can be learnt by watching a stored policy play."""

import numpy as np
import torch
from torch import Tensor

from flare.actions import Actions
from flare.core.envs.games import Games
from flare.core.policies.network import Network
from flare.formats.profile import Profile
from flare.policy import Observations, Policy

__all__ = ["logit_scale", "mixed", "playable_scale", "scores_of", "watch"]

_GAMES = 4
_STEPS = 256
_KEEP_EVERY = 4
_RANDOM_SHARE = 0.05
_CHUNK_ROWS = 256
_PLAYABLE_CONFIDENCE = 0.5


def watch(policy: Policy, profile: Profile, rng: np.random.Generator) -> Observations:
    """256 states of play. A few random moves keep the games apart."""
    states = []
    with Games(profile, _GAMES, rng) as games:
        for step in range(1, _STEPS + 1):
            random = games.spaces.actions.random(_GAMES, rng)
            outcome = games.step(mixed(policy.act(games.observations), random, _RANDOM_SHARE, rng))
            games.restart(np.flatnonzero(outcome.over))
            if step % _KEEP_EVERY == 0:
                states.append(games.observations.copy())
    return np.concatenate(states)


def mixed(chosen: Actions, others: Actions, share: float, rng: np.random.Generator) -> Actions:
    """Each of `chosen` or, with probability `share`, its counterpart among `others`."""
    return np.where(rng.random(len(chosen)) < share, others.T, chosen.T).T


@torch.no_grad()
def scores_of(network: Network, observations: Observations) -> Tensor:
    """(batch, actions), on the CPU."""
    chunks = torch.split(torch.tensor(observations), _CHUNK_ROWS)
    return torch.cat([network.scores(chunk).cpu() for chunk in chunks])


def logit_scale(scores: Tensor, *, confidence: float) -> float:
    """The factor that makes `scores` the logits of a policy of this confidence.

    Confidence is the mean probability of the best action, from 0 at chance to 1 at certainty.
    Q-values lie so close together that their plain softmax plays almost at random.
    """
    wanted = confidence + (1 - confidence) / scores.shape[1]
    low, high = -12.0, 20.0
    for _ in range(24):
        middle = (low + high) / 2
        best = (scores.double() * 2**middle).softmax(1).amax(1).mean()
        low, high = (middle, high) if best < wanted else (low, middle)
    return float(2**high)


def playable_scale(scores: Tensor) -> float:
    """1 for logits. Scores too flat to sample from, as Q-values are, get sharpened."""
    return max(1, logit_scale(scores, confidence=_PLAYABLE_CONFIDENCE))
