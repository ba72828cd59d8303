"""Where scores lie in the inline SVG plots, whose viewBox is 360 wide."""

from dataclasses import dataclass

LEFT, RIGHT = 52.0, 340.0
TOP, BOTTOM = 16.0, 256.0
TICKS = (0, 0.25, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Bar:
    left: float
    width: float


def x(share: float) -> float:
    return round(LEFT + _clipped(share) * (RIGHT - LEFT), 1)


def y(share: float) -> float:
    return round(BOTTOM - _clipped(share) * (BOTTOM - TOP), 1)


def bar(index: int, count: int) -> Bar:
    step = (RIGHT - LEFT) / count
    return Bar(round(LEFT + (index + 0.15) * step, 1), round(0.7 * step, 1))


def _clipped(share: float) -> float:
    return min(max(share, 0), 1)
