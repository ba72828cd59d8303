"""Write flare/rules/measured.json from the pairs.jsonl of the held-out evaluation."""

import sys
from pathlib import Path

from pydantic import TypeAdapter

from flare.core.experiments.evaluation.outcomes import Outcome, Relation, tally
from flare.formats.results import MeasuredRate, Method
from flare.rules import measured
from flare.rules.scores import upper_rate


def rate(outcomes: list[Outcome]) -> MeasuredRate:
    rows = [
        row
        for row in tally(outcomes)
        if row.relation is Relation.INDEPENDENT and row.method is Method.KEYED
    ]
    wrong, pairs = sum(row.wrong for row in rows), sum(row.pairs for row in rows)
    return MeasuredRate(
        environments=tuple(row.env for row in rows),
        false_matches=wrong,
        pairs=pairs,
        agents=sum(row.agents for row in rows),
        upper_bound=round(upper_rate(wrong, pairs), 6),
    )


if __name__ == "__main__":
    every = [Outcome.model_validate_json(s) for s in Path(sys.argv[1]).read_bytes().splitlines()]
    rates = {
        "frames": rate([outcome for outcome in every if outcome.finding.clean]),
        "vectors": rate([outcome for outcome in every if outcome.finding.boundary]),
    }
    text = TypeAdapter(dict[str, MeasuredRate]).dump_json(rates, indent=1)
    Path(measured.__file__).with_suffix(".json").write_bytes(text + b"\n")
