"""The arithmetic of scores. No random numbers, so that a replay gives the same figures."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from flare.actions import Actions

CONFIDENCE = 0.99
"""Of each one-sided bound."""

Units = NDArray[np.int64]
"""For each query, the game or mask that it came from. Only whole units are independent."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def entropy(actions: Actions) -> float:
    """In nats."""
    return float(_entropies(np.bincount(actions)))


def joint_counts(owner: Actions, answers: Actions, actions: int) -> NDArray[np.int64]:
    return np.bincount(owner * actions + answers, minlength=actions**2).reshape(actions, actions)


def information_share(owner: Actions, answers: Actions, units: Units) -> Estimate:
    """Mutual information, as a share of the entropy of the owner's actions.

    The jackknife over units gives the bounds. It also removes the upward bias of counted
    information, which with 18 actions would be as large as a stranger's whole score.
    """
    axes = [np.unique(column, return_inverse=True) for column in (units, owner, answers)]
    tables = np.zeros([len(values) for values, _ in axes])
    np.add.at(tables, tuple(index for _, index in axes), 1)
    count = len(tables)
    if count < 2:
        return Estimate(0.0, 0.0, 1.0)
    whole = tables.sum(0)
    without_each = _shares(whole - tables)
    value = count * _shares(whole) - (count - 1) * without_each.mean()
    return _bounded(float(value), math.sqrt((count - 1) * without_each.var()), count)


def unit_means(hits: NDArray[np.bool_], units: Units) -> NDArray[np.float64]:
    """The share of hits in each unit, in the units' order."""
    index = np.unique(units, return_inverse=True)[1]
    return np.asarray(np.bincount(index, weights=hits) / np.bincount(index), dtype=np.float64)


def hit_share(hits: NDArray[np.bool_], units: Units) -> Estimate:
    """The mean over units, with Student's bounds."""
    means = unit_means(hits, units)
    if len(means) < 2:
        return Estimate(float(means.sum()), 0.0, 1.0)
    return _bounded(float(means.mean()), means.std(ddof=1) / math.sqrt(len(means)), len(means))


def chance_under_key(score: float, *, masks: int, actions: int) -> float:
    """An upper bound on the chance of `score` or more, for answers that ignore the masks.

    Independent targets would give Chernoff's exp(−masks · KL). Balanced ones are a random
    permutation, which costs at most a square root (Carlen, Lieb and Loss's bound on permanents).
    """
    chance = 1 / actions
    if score <= chance:
        return 1.0
    divergence = special.rel_entr(score, chance) + special.rel_entr(1 - score, 1 - chance)
    return math.exp(-masks * divergence / 2)


def directions(rows: NDArray[np.float64]) -> float:
    """The effective number of directions in which the rows vary."""
    variances = np.square(np.linalg.svd(rows - rows.mean(0), compute_uv=False)) + 1e-12
    return float(np.exp(special.entr(variances / variances.sum()).sum()))


def upper_rate(events: int, trials: int) -> float:
    """The one-sided 95% Clopper–Pearson bound on a rate."""
    return 1.0 if events >= trials else float(special.betaincinv(events + 1, trials - events, 0.95))


def _entropies(counts: NDArray[np.float64] | NDArray[np.int64]) -> NDArray[np.float64]:
    shares = counts / np.maximum(counts.sum(-1, keepdims=True), 1)
    return np.asarray(special.entr(shares).sum(-1))


def _shares(tables: NDArray[np.float64]) -> NDArray[np.float64]:
    owner, other = _entropies(tables.sum(-1)), _entropies(tables.sum(-2))
    joint = _entropies(tables.reshape(*tables.shape[:-2], -1))
    return np.asarray((owner + other - joint) / np.maximum(owner, 1e-9))


def _bounded(value: float, error: float, units: int) -> Estimate:
    reach = float(special.stdtrit(units - 1, CONFIDENCE)) * error
    # Rounding hides the last bits, which differ between machines.
    bounded = (round(min(max(x, 0.0), 1.0), 6) for x in (value, value - reach, value + reach))
    return Estimate(*map(float, bounded))
