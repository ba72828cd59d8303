"""Probes of a decision boundary, for vector observations, where masks do not separate agents."""

import numpy as np

from flare.policy import Observations, Policy
from flare.rules.transcript import SIDE_STEPS

_SPREAD = 3.0
"""Far from the states of play, no reward has shaped the boundary: it is the agent's own."""
_BISECTIONS = 16
_DRAWS_PER_PROBE = 8


def make_probes(
    owner: Policy, states: Observations, *, count: int, rng: np.random.Generator
) -> Observations:
    """Up to `count` probes, (probes, queries, *shape): both sides of the boundary at each step."""
    noise = rng.standard_normal((2, count * _DRAWS_PER_PROBE, *states.shape[1:]))
    starts, ends = (states.mean(0) + _SPREAD * states.std(0) * noise).astype(np.float32)
    first = owner.act(starts)
    crossing = np.flatnonzero(first != owner.act(ends))[:count]
    starts, spans, first = starts[crossing], (ends - starts)[crossing], first[crossing]

    def at(shares: Observations) -> Observations:
        return np.asarray(starts + (spans.T * shares).T, dtype=np.float32)

    place = np.full(len(starts), 0.5)
    for bisection in range(_BISECTIONS):
        place += np.where(owner.act(at(place)) == first, 1, -1) / 2 ** (bisection + 2)
    sides = [at(place + side * step) for step in SIDE_STEPS for side in (-1, 1)]
    answers = np.stack([owner.act(side) for side in sides])
    return np.compress((answers[::2] != answers[1::2]).all(0), np.stack(sides, axis=1), axis=0)
