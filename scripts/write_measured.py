"""Add the held-out evaluation's false matches to flare/rules/measured.json.

`python -m scripts.write_measured PAIRS.jsonl...` writes a rate for each keyed rule and kind of task
in those files, such as `keyed/2 continuous`, and keeps every other rate.
"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from flare.core.experiments.evaluation.counts import PairResult, Relation, count_agents
from flare.formats.results import MeasuredRate, Method
from flare.rules import measured
from flare.rules.scores import upper_rate

_RATES = TypeAdapter(dict[str, MeasuredRate])


def rates(results: Iterable[PairResult]) -> dict[str, MeasuredRate]:
    groups: dict[str, list[PairResult]] = {}
    for result in results:
        is_counted = result.relation is Relation.INDEPENDENT and not result.left_out
        if is_counted and result.finding.method is Method.KEYED:
            groups.setdefault(f"{result.finding.rule} {_kind_of_task(result)}", []).append(result)
    return {name: _rate(group) for name, group in groups.items()}


def _kind_of_task(result: PairResult) -> str:
    if result.recorded:
        return "recorded"
    if result.has_frames:
        return "frames"
    return "continuous" if result.actions == "continuous" else "vectors"


def _rate(results: Sequence[PairResult]) -> MeasuredRate:
    """A pair counts once. It is a false match if it is one with its weights or without."""
    pairs = {(r.env, r.owner, r.suspect) for r in results}
    wrong = {(r.env, r.owner, r.suspect) for r in results if r.is_wrong}
    return MeasuredRate(
        environments=tuple(dict.fromkeys(result.env for result in results)),
        false_matches=len(wrong),
        pairs=len(pairs),
        agents=count_agents(results),
        upper_bound=round(upper_rate(len(wrong), len(pairs)), 6),
    )


if __name__ == "__main__":
    lines = [line for name in sys.argv[1:] for line in Path(name).read_bytes().splitlines()]
    path = Path(measured.__file__).with_suffix(".json")
    every = _RATES.validate_json(path.read_bytes()) | rates(
        map(PairResult.model_validate_json, lines)
    )
    path.write_bytes(_RATES.dump_json(every, indent=1) + b"\n")
