"""Whether a stated finding follows from its transcript. Needs no torch."""

import math
from collections.abc import Iterator

from pydantic import JsonValue

from flare.formats.results import Finding

_TOLERANCE = 1e-5
"""Scores are rounded to six places, and the last can differ between machines."""
_THREE_FIGURES = ".errors.chance_under_key"
_NOT_COMPUTED = (".reason", ".errors.measured_false_matches")
"""These come with the software's release, and not from the transcript."""


def differences(stated: JsonValue, replayed: Finding) -> list[str]:
    """A sentence for each value that differs."""
    return list(_compare(stated, replayed.model_dump(mode="json"), ""))


def _compare(stated: JsonValue, replayed: JsonValue, path: str) -> Iterator[str]:
    if path in _NOT_COMPUTED:
        return
    if isinstance(stated, dict) and isinstance(replayed, dict):
        for name in sorted(stated.keys() | replayed.keys()):
            yield from _compare(stated.get(name), replayed.get(name), f"{path}.{name}")
    elif isinstance(stated, list) and isinstance(replayed, list) and len(stated) == len(replayed):
        for index, pair in enumerate(zip(stated, replayed, strict=True)):
            yield from _compare(*pair, f"{path}[{index}]")
    elif not _is_same(stated, replayed, path):
        yield f"{path[1:]} is {stated!r} in the verdict, but {replayed!r} by the transcript."


def _is_same(stated: JsonValue, replayed: JsonValue, path: str) -> bool:
    if not (isinstance(stated, int | float) and isinstance(replayed, float)):
        return stated == replayed
    if path == _THREE_FIGURES:
        return math.isclose(stated, replayed, rel_tol=0.02)
    return math.isclose(stated, replayed, abs_tol=_TOLERANCE)
