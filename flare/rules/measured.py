"""The keyed rule's measured false matches, as `flare evaluate` counted them."""

from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from flare.formats.results import MeasuredRate


def measured_rate(*, has_frames: bool) -> MeasuredRate | None:
    """Frames and vectors are judged by different tests, so each has its own figure."""
    return _rates().get("frames" if has_frames else "vectors")


@cache
def _rates() -> dict[str, MeasuredRate]:
    data = Path(__file__).with_suffix(".json").read_bytes()
    return TypeAdapter(dict[str, MeasuredRate]).validate_json(data)
