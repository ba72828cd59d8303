"""Probes of a decision boundary, for vector observations, where masks do not separate agents."""

import numpy as np

from core.policies.policy import Observations, Policy

_SPREAD = 3.0
"""Far from the states of play, no reward has shaped the boundary: it is the agent's own."""
_SIDE_STEP = 0.04
_BISECTIONS = 16
_DRAWS_PER_PROBE = 8


def make_probes(
    owner: Policy, states: Observations, *, count: int, rng: np.random.Generator
) -> Observations:
    """Up to `count` pairs, (pairs, 2, *shape), that lie close by on two sides of the boundary."""
    noise = rng.standard_normal((2, count * _DRAWS_PER_PROBE, *states.shape[1:]))
    starts, ends = (states.mean(0) + _SPREAD * states.std(0) * noise).astype(np.float32)
    first = owner.act(starts)
    crossing = np.flatnonzero(first != owner.act(ends))[:count]
    starts, spans, first = starts[crossing], (ends - starts)[crossing], first[crossing]

    def at(shares: Observations) -> Observations:
        return (starts + (spans.T * shares).T).astype(np.float32)

    place = np.full(len(starts), 0.5)
    for bisection in range(_BISECTIONS):
        place += np.where(owner.act(at(place)) == first, 1, -1) / 2 ** (bisection + 2)
    near, far = at(place - _SIDE_STEP), at(place + _SIDE_STEP)
    return np.stack([near, far], axis=1)[owner.act(near) != owner.act(far)]
