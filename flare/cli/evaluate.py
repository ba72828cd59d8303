"""`flare evaluate`: how often each method is wrong, on agents of known lineage."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flare.cli.options import Json, Seed
from flare.cli.outputs import write_results
from flare.cli.terminal import json_line, progress_bar, say, show_table, warn
from flare.errors import FlareError
from flare.formats.results import Method

if TYPE_CHECKING:
    from flare.core.experiments.evaluation.counts import Tally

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
    env: Annotated[
        list[str] | None, typer.Option(help="Run only this game of the manifest. Repeatable.")
    ] = None,
    weights: Annotated[
        bool | None,
        typer.Option("--weights/--black-box", help="Judge files only so. Default: both ways."),
    ] = None,
    recorded: Annotated[
        bool | None,
        typer.Option("--recorded/--simulator", help="Take states only from there. Default: both."),
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="How many games run at once.")] = 1,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run every pair of a manifest, and count false matches, misses and inconclusives."""
    from flare.core.experiments.evaluation.counts import tally
    from flare.core.experiments.evaluation.games import games_called, run_games
    from flare.core.experiments.evaluation.manifest import read_manifest
    from flare.core.experiments.evaluation.plot import plot_scores
    from flare.core.experiments.evaluation.runner import Selection
    from flare.core.experiments.store import Store

    folders, store = [manifest.parent, *(agents or [])], Store(out / "work")
    games = read_manifest(manifest).games
    chosen = games_called(env, games) if env else games
    selection = Selection(
        [method] if method else list(Method),
        (True, False) if weights is None else (weights,),
        (False, True) if recorded is None else (recorded,),
    )
    with progress_bar("Evaluating") as progress:
        results = run_games(chosen, folders, store, seed, selection, jobs=jobs, progress=progress)
    if not results:
        raise FlareError(
            "No pair is left to run. The published method needs frames and references, "
            "--recorded needs observations, and an owner needs a suspect."
        )
    lines = "".join(result.model_dump_json() + "\n" for result in results)
    write_results({out / "pairs.jsonl": lines.encode(), out / "scores.png": plot_scores(results)})
    if as_json:
        for row in tally(results):
            json_line(row.model_dump(mode="json"))
    else:
        _show(tally(results))
    warn(f"Each pair is in {out / 'pairs.jsonl'}, and the plot in {out / 'scores.png'}.")


def _show(tallies: Sequence["Tally"]) -> None:
    from flare.core.experiments.evaluation.counts import way_in_words

    for env, rows in groupby(tallies, lambda row: row.env):
        cells = {(r.kind, way_in_words(r.method, r.recorded, r.weights)): r for r in rows}
        kinds, ways = map(dict.fromkeys, zip(*cells, strict=True))
        lines: list[Sequence[object]] = []
        for kind in kinds:
            columns = (_lines(cells.get((kind, way))) for way in ways)
            lines += zip_longest([kind], *columns, fillvalue="")
        say(env, "bold")
        show_table(("suspects", *ways), lines)
    say(
        "Counts are match / inconclusive / no_match. Bounds are one-sided 95%, as if pairs that "
        "share an agent were independent. pairs.jsonl says why each pair was left out."
    )


def _lines(row: "Tally | None") -> list[str]:
    if row is None:
        return []
    wrong = "false" if row.relation in ("independent", "bot") else "missed"
    counts = [
        f"{row.match} / {row.inconclusive} / {row.no_match}, of {row.agents} agents",
        f"{wrong} ≤ {row.wrong_at_most:.1%}, undecided ≤ {row.inconclusive_at_most:.1%}",
    ]
    left_out = [f"left out {row.left_out}, {row.wrong_left_out} {wrong}"]
    return (counts if row.pairs else []) + (left_out if row.left_out else [])
