"""Strides, padding and pooling: those that bring a frame to the size that the next layer takes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from flare.core.policies.inference.layers import Layer
from flare.core.policies.inference.modules import check_window, followers, square
from flare.core.policies.inference.options import Option, bad_choice
from flare.core.policies.saved.contents import Contents
from flare.formats.reading import Choices

_POOLING = re.compile(r"(avg)?([1-9]\d?)(?:/([1-9]\d?))?(?:\+(\d))?")
_USUAL_STRIDES = {1: 1, 2: 1, 3: 1, 4: 2, 5: 2, 6: 3, 7: 3, 8: 4}
BLOCK = 5
"""IMPALA's: a convolution, a pool, and two residual pairs."""
_BEAM = 4
_MAX_SIZES = 40
_MAX_ODDNESS = 7.0
_SAME = 2.0

_Size = tuple[int, int]


class Pool(NamedTuple):
    width: int
    stride: int
    padding: int
    averages: bool


class Step(NamedTuple):
    """What one convolution does to a frame's size."""

    stride: int
    padding: str
    """A number, or `same` for TensorFlow's rule."""
    pooling: str

    @property
    def pool(self) -> Pool | None:
        found = _POOLING.fullmatch(self.pooling)
        if found is None or self.pooling == "1":
            return None
        return Pool(int(found[2]), int(found[3] or found[2]), int(found[4] or 0), bool(found[1]))


_Ways = dict[_Size, list[tuple[float, tuple[Step, ...]]]]


def geometries(
    chain: Sequence[Layer], frame: _Size, contents: Contents, fixed: Choices
) -> list[Option]:
    """Empty if nothing fits."""
    convs = [layer for layer in chain if layer.is_conv]
    wanted = 1 if chain[-1].is_conv else max(chain[len(convs)].inputs // convs[-1].outputs, 1)
    given = _given(fixed, len(convs))
    blocks = fixed.get("blocks", "residual" if _is_impala(convs) else "plain")
    ways: _Ways = {frame: [(0, ())]}
    for index, conv in enumerate(convs):
        steps = dict(_steps(conv, index, contents, is_residual=blocks == "residual"))
        told = {field: values[index] for field, values in given.items()}
        allowed: dict[Step, float] = {}
        for step, odd in sorted(steps.items(), key=lambda pair: pair[1]):
            allowed.setdefault(step._replace(**told), odd)  # type: ignore[arg-type]
        least = min(allowed.values())
        allowed = {step: odd - least for step, odd in allowed.items() if odd - least <= 4}
        ways = _advanced(ways, allowed, conv, convs[index - 1] if index else None)
    found = [way for size, kept in ways.items() if size[0] * size[1] == wanted for way in kept]
    is_stated = all(conv.name in contents.modules for conv in convs)
    inferred = ("pooling",) if is_stated else ("strides", "padding", "pooling")
    extra = {"blocks": blocks} if blocks != "plain" or "blocks" in fixed else {}
    return [
        Option(
            odd,
            _as_choices(steps) | extra,
            (*inferred, *extra) if any(s.pool for s in steps) or not is_stated else tuple(extra),
        )
        for odd, steps in found
    ]


def steps_of(choices: Choices, count: int) -> list[Step]:
    given = _given({"strides": "1", "padding": "0", "pooling": "1"} | choices, count)
    return [Step(*parts) for parts in zip(*given.values(), strict=True)]


def _given(choices: Choices, count: int) -> dict[str, list[int] | list[str]]:
    """By the fields of Step. One value stands for every convolution."""
    given: dict[str, list[int] | list[str]] = {}
    for key, field, pattern, example in (
        ("strides", "stride", r"[1-9]\d?", "4"),
        ("padding", "padding", r"\d\d?|same", "0 or same"),
        ("pooling", "pooling", _POOLING.pattern, "1 for none, 2, avg2 or 3/2+1"),
    ):
        if key in choices:
            values = choices[key].split(",")
            values *= count if len(values) == 1 else 1
            if len(values) != count or not all(re.fullmatch(pattern, v, re.A) for v in values):
                wanted = f"one value for each of {count} convolutions, such as {example}"
                raise bad_choice(key, choices[key], wanted)
            given[field] = [int(value) for value in values] if key == "strides" else values
    return given


def _as_choices(steps: Sequence[Step]) -> Choices:
    columns = (",".join(map(str, column)) for column in zip(*steps, strict=True))
    return dict(zip(("strides", "padding", "pooling"), columns, strict=True))


def _advanced(ways: _Ways, steps: dict[Step, float], conv: Layer, before: Layer | None) -> _Ways:
    """For each size that a frame can have after `conv`, the likeliest ways to it."""
    kernel, longer = conv.weight.shape[2:], defaultdict(list)
    is_like = before is not None and before.weight.shape[2:] == kernel
    for (height, width), kept in ways.items():
        for step, oddness in steps.items():
            size = _size_after(step, height, kernel[0]), _size_after(step, width, kernel[1])
            if min(size) < 1 or max(size) > max(height, width) + 4:
                continue
            for so_far, earlier in kept:
                added = _in_context(oddness, step, earlier[-1], is_like) if earlier else oddness
                if so_far + added <= _MAX_ODDNESS:
                    longer[size].append((so_far + added, (*earlier, step)))
    best = sorted((sorted(kept)[:_BEAM], size) for size, kept in longer.items())
    return {size: kept for kept, size in best[:_MAX_SIZES]}


def _in_context(oddness: float, step: Step, last: Step, is_like: bool) -> float:
    """Authors treat like convolutions alike, and seldom stride further late than early."""
    if is_like and step == last:
        return 0
    if step.padding == last.padding == "same":
        oddness -= _SAME
    return oddness + 1.5 * (step.stride > last.stride) + is_like * (step.padding != last.padding)


@lru_cache(maxsize=2**14)
def _size_after(step: Step, size: int, kernel: int) -> int:
    if step.padding == "same":
        size = -(-size // step.stride)
    else:
        size = (size + 2 * int(step.padding) - kernel) // step.stride + 1
    if size > 0 and (pool := step.pool):
        size = (size + 2 * pool.padding - pool.width) // pool.stride + 1
    return size


def _steps(
    conv: Layer, index: int, contents: Contents, *, is_residual: bool
) -> Iterator[tuple[Step, float]]:
    if is_residual:
        yield Step(1, "1", "1" if index % BLOCK else "3/2+1"), 0
        return
    kernel = conv.weight.shape[2]
    usual = _USUAL_STRIDES.get(kernel, 1)
    strides = {1: 1.5, 2: 0.75 if kernel == 3 else 1.5, 3: 2.0, 4: 2.0}
    strides = {s: odd for s, odd in strides.items() if s <= kernel} | {usual: 0.0}
    strides.setdefault(min(kernel, 99), 1.0 if kernel == 5 else 3.0)
    paddings = {"1": 2.0, "2": 2.5, str(min(kernel // 2, 99)): 2.0 - 1.5 * (kernel % 2), "0": 0.0}
    paddings["same"] = _SAME
    poolings = {"1": 0.0, "2": 1.5, "3/2": 3.0, "3/2+1": 3.0}
    if module := contents.modules.get(conv.name):
        check_window(module)
        stride, padding = (module.attributes.get(name) for name in ("stride", "padding"))
        strides = {square(stride) or 1: 0}
        paddings = {"same" if padding == "same" else str(square(padding) or 0): 0}
        poolings = _stated_pooling(conv, contents) or poolings
    elif _has_room_for_pool(conv, contents):
        poolings |= {"1": 1.0, "2": 0.0}
        strides[1] = 0.0
    for stride, a in strides.items():
        for padding, b in paddings.items():
            for pooling, c in poolings.items():
                yield Step(stride, padding, pooling), a + b + c + (stride > 1 and pooling != "1")


def _stated_pooling(conv: Layer, contents: Contents) -> dict[str, float]:
    after = list(followers(conv, contents))
    for module in after:
        if module.kind in ("MaxPool2d", "AvgPool2d"):
            check_window(module)
            names = ("kernel_size", "stride", "padding")
            width, stride, padding = (square(module.attributes.get(name)) for name in names)
            kind = "avg" if module.kind == "AvgPool2d" else ""
            steps = f"/{stride}" if stride and stride != width else ""
            return {f"{kind}{width or 1}{steps}{f'+{padding}' if padding else ''}": 0}
    return {"1": 0} if after else {}


def _has_room_for_pool(conv: Layer, contents: Contents) -> bool:
    """A Sequential numbers its activations and pools too, which leaves gaps between its weights."""
    parent, _, last = conv.name.rpartition(".")
    if not last.isdecimal() or len(last) > 6:
        return False
    gap = 3 + (conv.norm is not None)
    found = [contents.arrays.get(f"{parent}.{int(last) + n}.weight".lstrip(".")) for n in (2, gap)]
    return [array is not None and array.ndim == 4 for array in found] == [False, True]


def _is_impala(convs: Sequence[Layer]) -> bool:
    return (
        len(convs) % BLOCK == 0
        and len(convs) > BLOCK
        and all(
            conv.weight.shape[2:] == (3, 3) and (index % BLOCK == 0 or conv.inputs == conv.outputs)
            for index, conv in enumerate(convs)
        )
    )
