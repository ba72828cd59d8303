"""States that an owner meets in play."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from flare.core.envs.games import Games
from flare.formats.profile import ActionKind, Profile
from flare.policy import Observations, Policy, States
from flare.progress import Progress, silent

RANDOM_MOVES = {ActionKind.DISCRETE: 0.15, ActionKind.CONTINUOUS: 0.02}
"""Greedy play repeats one game, and agents are most alike on their best lines. But a few random
continuous actions topple a robot, whose states are then no longer those of real play."""

_MAX_EXTRA_ROUNDS = 2


class Sampling(NamedTuple):
    """How a simulator spreads the states: `rounds` times, `games` games run for `steps` steps."""

    games: int
    rounds: int
    steps: int


class StateSource(Protocol):
    def collect(
        self,
        owner: Policy,
        count: int,
        sampling: Sampling,
        rng: np.random.Generator,
        progress: Progress = silent,
    ) -> States:
        """Up to `count` states, in random order."""


@dataclass(frozen=True)
class Simulator:
    profile: Profile

    def collect(
        self,
        owner: Policy,
        count: int,
        sampling: Sampling,
        rng: np.random.Generator,
        progress: Progress = silent,
    ) -> States:
        with Games(self.profile, sampling.games, rng) as games:
            return _play(owner, games, count, sampling, rng, progress)


@dataclass(frozen=True, repr=False)
class Recorded:
    observations: Observations
    """Distinct, and in the order of their file."""

    def collect(
        self,
        owner: Policy,
        count: int,
        sampling: Sampling,
        rng: np.random.Generator,
        progress: Progress = silent,
    ) -> States:
        """Neighbouring rows may come from one episode, so each stretch counts as one game."""
        rows = rng.permutation(len(self.observations))[:count]
        stretches = sampling.games * sampling.rounds
        return States(self.observations[rows], rows * stretches // len(self.observations))


def _play(
    policy: Policy,
    games: Games,
    count: int,
    sampling: Sampling,
    rng: np.random.Generator,
    progress: Progress,
) -> States:
    """Where many states repeat, as in a game's opening, more games are played."""
    _, rounds, steps = sampling
    keep = min(1.0, 1.15 * count / (rounds * steps * len(games)))
    kept: dict[bytes, int] = {}
    for round_ in range(rounds * (1 + _MAX_EXTRA_ROUNDS)):
        if round_ >= rounds and len(kept) >= count:
            break
        for step in range(steps):
            actions = games.spaces.actions.random(len(games), rng)
            chosen = rng.random(len(games)) >= RANDOM_MOVES[games.spaces.actions.kind]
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
