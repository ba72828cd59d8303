"""States that an owner meets in play."""

from dataclasses import dataclass

import numpy as np

from flare.core.envs.games import Games
from flare.policy import Observations, Policy
from flare.progress import Progress, silent
from flare.rules.scores import Units

RANDOM_MOVES = 0.15
"""Greedy play repeats one game, and agents are most alike on their best lines."""

_MAX_EXTRA_ROUNDS = 2


@dataclass(frozen=True, repr=False)
class States:
    observations: Observations
    """No two are equal."""
    games: Units


def collect_states(
    policy: Policy,
    games: Games,
    *,
    count: int,
    rounds: int,
    steps: int,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> States:
    """Up to `count` states, spread over `rounds` games of `steps` steps on each of `games`.

    Where many states repeat, as in a game's opening, more games are played.
    """
    keep = min(1.0, 1.15 * count / (rounds * steps * len(games)))
    kept: dict[bytes, int] = {}
    for round_ in range(rounds * (1 + _MAX_EXTRA_ROUNDS)):
        if round_ >= rounds and len(kept) >= count:
            break
        for step in range(steps):
            actions = rng.integers(games.spaces.actions, size=len(games))
            chosen = rng.random(len(games)) >= RANDOM_MOVES
            actions[chosen] = policy.act(games.observations[chosen])
            games.restart(np.flatnonzero(games.step(actions).over))
            for game in np.flatnonzero(rng.random(len(games)) < keep).tolist():
                kept.setdefault(games.observations[game].tobytes(), round_ * len(games) + game)
            if step % 25 == 0:
                progress(min((round_ + step / steps) / rounds, 1), "collecting states")
        games.restart(range(len(games)))
    items = list(kept.items())
    sample = [items[index] for index in rng.permutation(len(items))[:count]]
    flat = np.frombuffer(bytearray().join(state for state, _ in sample), games.spaces.dtype)
    return States(flat.reshape(-1, *games.spaces.shape), np.array([game for _, game in sample]))
