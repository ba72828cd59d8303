"""Each keyed rule's measured false matches, as `flare evaluate` counted them."""

from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from flare.formats.results import MeasuredRate


def measured_rate(rule: str, tasks: str) -> MeasuredRate | None:
    """`tasks` is `frames`, `vectors`, `continuous` or `recorded`. Each has its own figure."""
    return _rates().get(f"{rule} {tasks}")


@cache
def _rates() -> dict[str, MeasuredRate]:
    data = Path(__file__).with_suffix(".json").read_bytes()
    return TypeAdapter(dict[str, MeasuredRate]).validate_json(data)
