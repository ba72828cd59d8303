"""Operators that move, pick or repeat values and do no arithmetic."""

from math import prod
from typing import Any, Literal

import numpy as np
import torch
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from torch import Tensor
from torch.nn import functional

from flare.core.policies.kernels import Cost, Flag, Integers, Margins, Sizes

_PAD_MODES = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def identity(x: Tensor) -> Tensor:
    return x


def reshape(x: Tensor, *, shape: Integers, allowzero: Flag = 0) -> Tensor:
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape)])


def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return x.reshape(prod(x.shape[:axis]), -1)


def squeeze(x: Tensor, *, axes: Integers = ()) -> Tensor:
    return x.squeeze(axes) if axes else x.squeeze()


def unsqueeze(x: Tensor, *, axes: Integers) -> Tensor:
    for axis in sorted(normalize_axis_tuple(axes, x.ndim + len(axes))):
        x = x.unsqueeze(axis)
    return x


def transpose(x: Tensor, *, perm: Integers = ()) -> Tensor:
    return x.permute(perm or tuple(reversed(range(x.ndim))))


def concat(first: Tensor, *rest: Tensor, axis: int) -> Tensor:
    return torch.cat((first, *rest), axis)


def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = normalize_axis_index(axis, x.ndim)
    flat = indices.reshape(-1)
    picked = x.index_select(axis, torch.where(flat < 0, flat + x.shape[axis], flat))
    return picked.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def slice_(
    x: Tensor, *, starts: Integers, ends: Integers, axes: Integers = (), steps: Integers = ()
) -> Tensor:
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or (1,) * len(starts), strict=True
    ):
        picks = range(x.shape[axis])[start:end:step]
        if step < 0:
            x = x.flip(axis)
        first = picks.start if step > 0 else x.shape[axis] - 1 - picks.start
        window = slice(first, first + len(picks) * abs(step), abs(step))
        x = x[(slice(None),) * (axis % x.ndim) + (window,)]
    return x


def pad(
    x: Tensor,
    *,
    pads: Margins,
    value: float = 0.0,
    axes: Integers = (),
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    pairs = _margin_pairs(x, pads, axes)
    margins = [margin for pair in reversed(pairs) for margin in pair]
    if mode == "constant":
        return functional.pad(x, margins, value=value)
    if any(margins[-4:]):
        raise ValueError("only a constant can pad the batch or the channels")
    return functional.pad(x, margins[:-4], _PAD_MODES[mode])


def expand(x: Tensor, *, shape: Sizes) -> Tensor:
    return x.expand(np.broadcast_shapes(x.shape, shape))


def tile(x: Tensor, *, repeats: Sizes) -> Tensor:
    return x.repeat(repeats)


def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return torch.tensor(x.shape[start:end], dtype=torch.int64)


def constant_of_shape(*, shape: Margins, value: int | float = 0.0) -> Tensor:
    return torch.full(shape, value)


def concat_cost(*parts: Tensor, **_: Any) -> Cost:
    return Cost(sum(part.numel() for part in parts))


def gather_cost(x: Tensor, indices: Tensor, *, axis: int) -> Cost:
    return Cost(x.numel() // x.shape[axis] * indices.numel())


def pad_cost(x: Tensor, *, pads: Margins, axes: Integers, **_: Any) -> Cost:
    pairs = _margin_pairs(x, pads, axes)
    return Cost(prod(size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)))


def expand_cost(x: Tensor, *, shape: Sizes) -> Cost:
    return Cost(prod(np.broadcast_shapes(x.shape, shape)))


def tile_cost(x: Tensor, *, repeats: Sizes) -> Cost:
    return Cost(x.numel() * prod(repeats))


def constant_of_shape_cost(*, shape: Margins, **_: Any) -> Cost:
    return Cost(prod(shape))


def _margin_pairs(x: Tensor, pads: Margins, axes: Integers) -> list[tuple[int, int]]:
    """The padding before and after every axis."""
    chosen = normalize_axis_tuple(axes or tuple(range(x.ndim)), x.ndim)
    pairs = zip(pads[: len(chosen)], pads[len(chosen) :], strict=True)
    by_axis = dict(zip(chosen, pairs, strict=True))
    return [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)]
