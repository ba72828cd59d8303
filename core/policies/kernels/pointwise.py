"""Arithmetic and activations, which treat each value on its own."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flare.core.policies.kernels import Cost, Flag

# The numbers are those of ONNX's TensorProto.DataType.
FLOAT_TYPES = (1, 10, 11, 16)
_INTEGER_TYPES = {2: torch.uint8, 3: torch.int8, 5: torch.int16, 6: torch.int32, 7: torch.int64}
_CastType = Literal[1, 2, 3, 5, 6, 7, 9, 10, 11, 16]


def unary(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Give a torch built-in a signature that can be inspected."""
    return lambda x: function(x)


def binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: function(a, b)


def variadic(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda first, *rest: reduce(function, rest, first)


def rounding(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Exact values with the identity's gradient, so that masks can be made through a filter."""
    return lambda x: function(x.detach()) + (x - x.detach())


def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: Literal[0] = 0,
) -> Tensor:
    """`scale` and `zero` are one number, or one for each index of `axis`."""
    return (x if zero is None else x - _along(zero, x, axis)) * _along(scale, x, axis)


def round_to_bytes(
    x: Tensor, scale: Tensor | None = None, zero: Tensor | None = None, *, axis: int = 0
) -> Tensor:
    """QuantizeLinear to uint8 and back. Without a scale, DynamicQuantizeLinear and back.

    That takes its range from all of `x`, and its `axis` of 0 keeps it from seeing a batch.
    """
    if scale is None or zero is None:
        if axis:
            raise ValueError("a dynamic range has no axis")
        low, high = x.detach().amin().clamp(max=0), x.detach().amax().clamp(min=0)
        scale = torch.where(high > low, (high - low) / 255, 1)
        zero = torch.round(-low / scale)
    scale, zero = _along(scale, x, axis), _along(zero, x, axis)
    return ((rounding(torch.round)(x / scale) + zero).clamp(0, 255) - zero) * scale


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    shape = (-1, *(1,) * (x.ndim - 1 - axis % x.ndim)) if values.numel() > 1 else ()
    return values.reshape(shape)


def cast(
    x: Tensor, *, to: _CastType, saturate: Flag = 1, round_mode: Literal["up"] = "up"
) -> Tensor:
    """Every float is float32 and every integer int64. The other attributes concern float8."""
    if to in FLOAT_TYPES:
        return x.float()
    return x.to(_INTEGER_TYPES[to]).long() if to in _INTEGER_TYPES else x.bool()


def divide(a: Tensor, b: Tensor) -> Tensor:
    if a.is_floating_point():
        return a / b
    # Through float64, because the processor traps on some integer divisions.
    return (a.double() / b).long()


def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(condition, a, b)


def clip(x: Tensor, *, min: float | None = None, max: float | None = None) -> Tensor:
    return x if min is None and max is None else x.clamp(min, max).to(x.dtype)


def dropout(
    x: Tensor, *, ratio: float = 0.5, training_mode: Literal[0] = 0, seed: int = 0
) -> Tensor:
    """Outside training nothing is dropped, whatever the ratio and seed."""
    return x


def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return functional.leaky_relu(x, alpha)


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return torch.where(x < 0, x * slope, x)


def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.elu(x, alpha)


def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return functional.celu(x, alpha)


def selu(x: Tensor, *, alpha: float = 1.6732632, gamma: float = 1.0507010) -> Tensor:
    return gamma * functional.elu(x, alpha)


def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return functional.gelu(x, approximate=approximate)


def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x * torch.sigmoid(alpha * x)


def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (alpha * x + beta).clamp(0, 1)


def quantization_cost(x: Tensor, *settings: Tensor, axis: int, **_: Any) -> Cost:
    return broadcast_cost(x, *(_along(values, x, axis) for values in settings))


def broadcast_cost(*operands: Tensor, **_: Any) -> Cost:
    values = prod(np.broadcast_shapes(*(operand.shape for operand in operands)))
    return Cost(values, values * len(operands))
