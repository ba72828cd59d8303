"""A result's rows, as a picture. The paper's figures are hollow marks. Needs no torch."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flare.formats.studies import DIFFERENCE, Experiment

_Rows = Sequence[Mapping[str, Any]]
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_COLUMNS = 4


class _Panel(NamedTuple):
    title: str
    x: str
    y: str
    """A column, or `curve` for rows that hold their own points."""
    beside: str | None = None
    only: tuple[str, str] | None = None


def _both_methods(x: str, beside: str, only: tuple[str, str] | None = None) -> list[_Panel]:
    return [
        _Panel("impact", x, "impact", "paper_impact", only),
        _Panel("published method: AA", x, "flare_aa", beside, only),
        _Panel("keyed: main score", x, "keyed_score", None, only),
        _Panel("keyed: mask score", x, "keyed_mask", None, only),
    ]


_PANELS = {
    Experiment.EFFECTIVENESS: [
        _Panel("published method: called stolen", "suspect", "is_stolen", "paper_stolen"),
        *_both_methods("suspect", "paper_aa"),
    ],
    Experiment.MODIFICATION: _both_methods("attack", "paper_aa"),
    Experiment.EVASION: [
        *_both_methods("share", "expected_aa", ("attack", "random actions")),
        *_both_methods("share", "expected_aa", ("attack", "foresight")),
    ],
    Experiment.RADIAL: _both_methods("attack", "paper_aa"),
    Experiment.FALSE_CLAIMS: _both_methods("epsilon", "paper_aa"),
    Experiment.UAP: [
        _Panel("fooling rate, agreeing states", "generator", "agreeing_fooling", "paper_fooling"),
        _Panel("AA, agreeing states", "generator", "agreeing_aa", "paper_aa"),
        _Panel("AA, differing states", "generator", "differing_aa"),
    ],
    Experiment.SWEEPS: [
        *(
            _Panel(title, "value", y, None, ("sweep", sweep))
            for sweep in ("masks", "window")
            for title, y in (
                ("AA", "flare_aa"),
                ("return", "return"),
                ("keyed mask score", "keyed_mask"),
            )
        ),
        *(
            _Panel("true positives", "false positives", "curve", None, ("sweep", f"{m} ROC"))
            for m in ("flare", "keyed")
        ),
    ],
    Experiment.COST: [_Panel("impact of verification", "victim", "flare_impact", "paper_impact")],
}


def plot_experiment(experiment: Experiment, rows: _Rows) -> bytes:
    """A PNG, with panels for each game."""
    series = "kind" if experiment.is_about_noise else "victim"
    stolen = {None: None, "match": 1}
    rows = [
        {**row, "is_stolen": stolen.get(row.get("flare_verdict"), 0)}
        for row in rows
        if row.get("kind") != DIFFERENCE
    ]
    panels = [
        (env, panel, chosen)
        for env in _distinct(rows, "env")
        for panel in _panels(experiment, rows)
        if (chosen := [row for row in rows if row["env"] == env and _belongs(row, panel)])
    ]
    names, columns = _distinct(rows, series), max(min(len(panels), _COLUMNS), 1)
    lines = max(-(-len(panels) // columns), 1)
    scales: dict[tuple[str, str], Axes] = {}
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(max(4 * columns, 6), 3.6 * lines + 0.7), layout="constrained")
        for place, (env, panel, chosen) in enumerate(panels, start=1):
            alike = scales.get((env, panel.title))
            axes = scales[env, panel.title] = figure.add_subplot(
                lines, columns, place, sharey=alike
            )
            title = f"{env}, {panel.only[1]}" if panel.only else env
            axes.set(title=title, xlabel="" if panel.x == "value" else panel.x, ylabel=panel.title)
            axes.grid(alpha=0.25)
            for index, name in enumerate(names):
                own, shift = (
                    [row for row in chosen if row[series] == name],
                    index - (len(names) - 1) / 2,
                )
                _draw(
                    axes, panel, own, _distinct(chosen, panel.x), 0.12 * shift, _COLOURS[index % 6]
                )
        marks = [Line2D([], [], marker="o", color=_COLOURS[i % 6]) for i in range(len(names))]
        if any(
            row.get(panel.beside or "") is not None for _, panel, group in panels for row in group
        ):
            marks.append(Line2D([], [], ls="", marker="D", color="k", fillstyle="none"))
            names.append("theory" if experiment is Experiment.EVASION else "the paper")
        figure.legend(marks, names, loc="outside lower center", ncols=4, frameon=False)
        return as_png(figure)


def as_png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=90)
    return image.getvalue()


def _panels(experiment: Experiment, rows: _Rows) -> Iterable[_Panel]:
    if experiment is Experiment.NOISY_TRAINING_TIME:
        attacks = _distinct(rows, "attack")
        curves = (
            _Panel("return, last 100 games", "steps", "curve", None, ("attack", a)) for a in attacks
        )
        return [*curves, _Panel("impact, in clean games afterwards", "attack", "impact")]
    if experiment is Experiment.NOISY_TEST_TIME:
        strengths = [f"ε = {epsilon:g}" for epsilon in _distinct(rows, "epsilon") if epsilon]
        pairs = (("return", "return"), ("flip rate", "flip_rate"))
        return [
            _Panel(title, "attack", y, None, ("epsilon", e))
            for e in strengths
            for title, y in pairs
        ]
    return _PANELS[experiment]


def _belongs(row: Mapping[str, Any], panel: _Panel) -> bool:
    if all(row.get(column or "") is None for column in (panel.y, panel.beside)):
        return False
    # A short run of a long game may finish no game, and then has no curve.
    if panel.y == "curve" and sum(y is not None for y in row["curve"][1]) < 2:
        return False
    if panel.only and panel.only[0] == "epsilon":
        return not row["epsilon"] or panel.only[1] == f"ε = {row['epsilon']:g}"
    return not panel.only or bool(row[panel.only[0]] == panel.only[1])


def _draw(
    axes: Axes, panel: _Panel, rows: _Rows, ticks: list[Any], shift: float, colour: str
) -> None:
    def column(name: str) -> Any:
        return np.array([row.get(name) for row in rows], dtype=float)

    if panel.y == "curve":
        for x, y, *margin in (np.array(row["curve"], dtype=float) for row in rows):
            axes.plot(x, y, color=colour)
            if margin:
                axes.fill_between(x, y - margin[0], y + margin[0], color=colour, alpha=0.15, lw=0)
        return
    has_words = any(isinstance(tick, str) for tick in ticks)
    places = [ticks.index(row[panel.x]) + shift for row in rows]
    margins = np.nan_to_num(column(f"{panel.y}_margin"))
    axes.errorbar(places, column(panel.y), margins, fmt="o" if has_words else "o-", color=colour)
    if panel.beside:
        axes.plot(places, column(panel.beside), "D", color=colour, fillstyle="none", markersize=8)
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if has_words else {}
    axes.set_xticks(range(len(ticks)), [str(tick)[:24] for tick in ticks], **slant)
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    if panel.y != "return":
        axes.update_datalim([(0, 0), (0, 1)])
        axes.autoscale_view()


def _distinct(rows: _Rows, column: str) -> list[Any]:
    return list(dict.fromkeys(row.get(column) for row in rows))
