"""Lining up two layers' units, which a thief may have reordered, negated or rescaled."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from flare.core.fingerprint.weights.layers import Block, Indices, Layer
from flare.core.fingerprint.weights.matrices import TINY, cosine, flat, unit_rows
from flare.core.policies.affine_layers import Floats

_MAX_SAMPLES = 4096
_PAIRING_ROUNDS = 4
_SCALING_ROUNDS = 6


class Pairing(NamedTuple):
    owner: Indices
    suspect: Indices
    signs: Floats


def pair_activations(owner: Layer, suspect: Layer) -> Pairing:
    def courses(layer: Layer) -> Floats:
        values = flat(layer.values.swapaxes(0, 1))
        values = values[:, :: 1 + values.shape[1] // _MAX_SAMPLES]
        return unit_rows(values - values.mean(1, keepdims=True))

    return _pair(courses(owner) @ courses(suspect).T, suspect)


def pair_weights(owner: Block, suspect: Block, columns: Pairing) -> tuple[Pairing, Pairing]:
    """Pairs the rows given the columns, then the columns given the rows, until they settle."""
    mine, theirs = (_rescaled(b.weight, np.ones_like(b.weight), b) for b in (owner, suspect))

    def similarity(a: Floats, b: Floats, known: Pairing) -> Floats:
        signed = b.take(known.suspect, 1) * known.signs[:, None]
        return unit_rows(flat(a.take(known.owner, 1))) @ unit_rows(flat(signed)).T

    for _ in range(_PAIRING_ROUNDS):
        rows, before = _pair(similarity(mine, theirs, columns), suspect.layer), columns
        columns = _pair(
            similarity(mine.swapaxes(0, 1), theirs.swapaxes(0, 1), rows), suspect.source
        )
        if np.array_equal(before, columns):
            break
    return rows, columns


def likeness_in_place(owner: Block, suspect: Block) -> float:
    """Of the weights' sizes: with units as they stand, or paired by their sorted weights."""
    if owner.weight.shape != suspect.weight.shape:
        return 0.0
    sizes = (abs(_rescaled(b.weight, np.ones_like(b.weight), b)).mean(2) for b in (owner, suspect))
    mine, theirs = (size / (size.mean() + TINY) for size in sizes)

    def order(a: Floats, b: Floats) -> Indices:
        return np.asarray(linear_sum_assignment(cdist(np.sort(a), np.sort(b)))[1])

    def centred(matrix: Floats) -> Floats:
        matrix = matrix - matrix.mean(0)
        return np.asarray(matrix - matrix.mean(1, keepdims=True))

    reordered = theirs[order(mine, theirs)][:, order(mine.T, theirs.T)]
    return max(cosine(centred(mine), centred(each)) for each in (theirs, reordered))


def line_up(owner: Block, suspect: Block, rows: Pairing, columns: Pairing) -> tuple[Floats, Floats]:
    """Both matrices' paired part, in the owner's order, signs and scales."""
    mine = owner.weight[rows.owner].take(columns.owner, 1)
    theirs = suspect.weight[rows.suspect].take(columns.suspect, 1)
    theirs = theirs * np.outer(rows.signs, columns.signs)[..., None]
    return flat(mine), flat(_rescaled(theirs, mine, suspect))


def _rescaled(weight: Floats, model: Floats, block: Block) -> Floats:
    rows, columns = scales(weight, model, block)
    return weight * (rows * columns)


def scales(weight: Floats, model: Floats, block: Block) -> tuple[Floats, Floats]:
    """Factors that give each unit and each input of `weight` its length in `model` (Sinkhorn).

    A tanh unit cannot be rescaled without changing what it computes, so it is left as it is.
    """
    have, want = (np.square(w).sum(2, dtype=np.float64) + TINY for w in (weight, model))
    rows, columns = np.ones(len(have)), np.ones(have.shape[1])
    for _ in range(_SCALING_ROUNDS):
        if block.source.activation != "tanh":
            columns = (want.sum(0) / (rows @ have)).clip(1e-12, 1e12)
        if block.layer.activation != "tanh":
            rows = (want.sum(1) / (have @ columns)).clip(1e-12, 1e12)
    of_rows, of_columns = (np.sqrt(each, dtype=np.float32) for each in (rows, columns))
    return of_rows[:, None, None], of_columns[:, None]


def _pair(similarity: Floats, suspect: Layer) -> Pairing:
    can_flip = suspect.activation != "relu"
    mine, theirs = linear_sum_assignment(abs(similarity) if can_flip else similarity, maximize=True)
    flipped = can_flip & (similarity[mine, theirs] < 0)
    return Pairing(mine, theirs, np.where(flipped, -1, 1).astype(np.float32))
