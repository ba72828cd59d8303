"""Lifts a node from the batch of one that a graph describes to a batch of any size.

Exporters bake a batch of one into shapes, and some networks average over every axis. Either
would mix observations if a batch were simply fed in. So a value whose shape is (1, *rest) for
one observation is held as (batch, *rest), and any other shape as (batch, *shape). A node that
provably leaves the first axis alone runs as it is, and the rest run under `torch.vmap`.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from flare.core.policies.operators import Call, OperatorKind

_Shape = tuple[int, ...]


def for_batches(
    call: Call, varying: Sequence[_Shape | None], result: _Shape
) -> Callable[..., Tensor]:
    """`varying` has each input's shape for one observation, or None where it is a constant."""
    if call.operator.kind is OperatorKind.RESHAPE:
        return partial(_reshape_rows, _row(result))
    if keeps_rows_apart(call, varying, result):
        return call.run
    mapped = torch.vmap(call.run, in_dims=tuple(None if s is None else 0 for s in varying))

    def row_by_row(*inputs: Tensor) -> Tensor:
        stacked = (
            x if shape is None else _reshape_rows(shape, x)
            for x, shape in zip(inputs, varying, strict=True)
        )
        return _reshape_rows(_row(result), mapped(*stacked))

    return row_by_row


def _row(shape: _Shape) -> _Shape:
    return shape[1:] if shape[:1] == (1,) else shape


def _reshape_rows(row: _Shape, x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], *row)


def keeps_rows_apart(call: Call, varying: Sequence[_Shape | None], result: _Shape) -> bool:
    shapes = [shape for shape in varying if shape is not None]
    if any(shape[:1] != (1,) for shape in (*shapes, result)):
        return False
    kind, options, rank = call.operator.kind, call.options, len(shapes[0])
    if kind is OperatorKind.POINTWISE:
        return all(len(shape) == len(result) for shape in shapes)
    expected = len(varying) if kind is OperatorKind.JOIN else 1
    if rank < 2 or varying[0] is None or len(shapes) != expected:
        return False
    if kind is OperatorKind.ROWS:
        return True
    if "perm" in options:
        return bool(options["perm"][:1] == (0,))
    axes = (options["axis"],) if "axis" in options else options["axes"]
    return bool(axes) and all(0 < abs(axis) < rank for axis in axes)
