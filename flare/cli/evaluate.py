"""`flare evaluate`: how often each method is wrong, on agents of known lineage."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flare.cli.options import Json, Seed
from flare.cli.outputs import write_results
from flare.cli.terminal import json_line, progress_bar, say, show_table, warn
from flare.core.experiments.evaluation.manifest import read_manifest
from flare.core.experiments.store import Store
from flare.formats.results import Method

if TYPE_CHECKING:
    from flare.core.experiments.evaluation.outcomes import Tally

app = typer.Typer()


@app.command()
def evaluate(
    manifest: Annotated[Path, typer.Argument(help="A TOML file of agents and their lineage.")],
    out: Annotated[
        Path, typer.Option(help="For pairs.jsonl and scores.png. A run resumes from what is here.")
    ] = Path("evaluation"),
    agents: Annotated[
        list[Path] | None,
        typer.Option(help="A folder to look for agents in, after the manifest's own. Repeatable."),
    ] = None,
    method: Annotated[Method | None, typer.Option(help="Run only this one.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run every pair of a manifest, and count false matches, misses and inconclusives."""
    from flare.core.device import pick_device
    from flare.core.experiments.evaluation.agents import Cast
    from flare.core.experiments.evaluation.outcomes import Outcome, tally
    from flare.core.experiments.evaluation.plot import plot_scores
    from flare.core.experiments.evaluation.runner import Runner

    folders, store = [manifest.parent, *(agents or [])], Store(out / "work")
    games = read_manifest(manifest).games
    casts = [Cast(game, folders, store, seed, pick_device()) for game in games]
    out.mkdir(parents=True, exist_ok=True)
    methods = [method] if method else list(Method)
    outcomes: list[Outcome] = []
    for cast in casts:
        with progress_bar(str(cast.profile)) as progress:
            outcomes += Runner(cast, store, seed).run(methods, progress)
    lines = "".join(outcome.model_dump_json() + "\n" for outcome in outcomes)
    write_results({out / "pairs.jsonl": lines.encode(), out / "scores.png": plot_scores(outcomes)})
    tallies = tally(outcomes)
    if as_json:
        for row in tallies:
            json_line(row.model_dump(mode="json"))
    else:
        _show(tallies, methods)
    warn(f"Each pair is in {out / 'pairs.jsonl'}, and the plot in {out / 'scores.png'}.")


def _show(tallies: Sequence["Tally"], methods: Sequence[Method]) -> None:
    cells = {(row.env, row.kind, row.method): row for row in tallies}
    for env in dict.fromkeys(row.env for row in tallies):
        say(env, "bold")
        kinds = {row.kind: row for row in reversed(tallies) if row.env == env}
        rows: list[Sequence[object]] = []
        for kind in dict.fromkeys(row.kind for row in tallies if row.env == env):
            counts = [kinds[kind].agents], [kinds[kind].pairs], [kinds[kind].left_out]
            results = (_lines(cells.get((env, kind, method))) for method in methods)
            rows += zip_longest([kind], *counts, *results, fillvalue="")
        show_table(("suspects", "agents", "pairs", "left out", *methods), rows)
    say(
        "Counts are match / inconclusive / no_match. Bounds are one-sided 95%, as if pairs that "
        "share an agent were independent. pairs.jsonl says why each pair was left out."
    )


def _lines(row: "Tally | None") -> list[str]:
    from flare.core.experiments.evaluation.outcomes import Relation

    if row is None:
        return ["needs frames and references"]
    if not row.pairs:
        return []
    wrong = "missed" if row.relation is Relation.COPY else "false"
    return [
        f"{row.match} / {row.inconclusive} / {row.no_match}",
        f"{wrong} ≤ {row.wrong_at_most:.1%}",
        f"undecided ≤ {row.inconclusive_at_most:.1%}",
    ]
