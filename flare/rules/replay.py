"""Whether a stated finding follows from its transcript."""

import math
from collections.abc import Iterator, Mapping

from pydantic import JsonValue

from flare.errors import FlareError
from flare.evidence.report import Established
from flare.formats.profile import Profile
from flare.formats.results import Finding
from flare.rules.packing import reading
from flare.rules.registry import decide, rule_named
from flare.rules.transcript import Transcript

_THREE_FIGURES = ".errors.chance_under_key"
_NOT_COMPUTED = (".reason", ".basis", ".would_add", ".errors.measured_false_matches")
"""These come with the software's release, and not from the transcript."""


def replay(transcript: Transcript, shown: Established) -> tuple[Finding, list[str]]:
    """The finding that the transcript's own rule gives, and how the bundle departs from it."""
    try:
        finding = decide(transcript)
    except (ValueError, LookupError) as error:
        raise FlareError("The transcript's answers do not fit its rule or actions.") from error
    verdict, registered = shown.verdict, shown.registration
    with reading("a profile"):
        profile = Profile.model_validate(registered.profile)
    faults = differences(verdict.finding, finding)
    ran = (transcript.rule, finding.method, transcript.profile, transcript.controls)
    if ran != (verdict.rule, registered.method, profile, verdict.controls):
        faults.append("The transcript's rule, method, profile or controls are not the bundle's.")
    return finding, faults


def differences(stated: Mapping[str, JsonValue], replayed: Finding) -> list[str]:
    """A sentence for each stated value that differs. Fields added since are not held against it."""
    found, tolerance = replayed.model_dump(mode="json"), rule_named(replayed.rule).tolerance
    return list(_compare({"verdict": None, **stated}, found, "", tolerance))


def _compare(stated: JsonValue, replayed: JsonValue, path: str, tolerance: float) -> Iterator[str]:
    if path in _NOT_COMPUTED:
        return
    if isinstance(stated, dict) and isinstance(replayed, dict):
        for name in sorted(stated):
            yield from _compare(stated.get(name), replayed.get(name), f"{path}.{name}", tolerance)
    elif isinstance(stated, list) and isinstance(replayed, list) and len(stated) == len(replayed):
        for index, pair in enumerate(zip(stated, replayed, strict=True)):
            yield from _compare(*pair, f"{path}[{index}]", tolerance)
    elif not _is_same(stated, replayed, path, tolerance):
        yield f"{path[1:]} is {stated!r} in the verdict, but {replayed!r} by the transcript."


def _is_same(stated: JsonValue, replayed: JsonValue, path: str, tolerance: float) -> bool:
    if not (isinstance(stated, int | float) and isinstance(replayed, float)):
        return stated == replayed
    if path == _THREE_FIGURES:
        return math.isclose(stated, replayed, rel_tol=0.02)
    return math.isclose(stated, replayed, abs_tol=tolerance)
