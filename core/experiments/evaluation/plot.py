"""The two scores of every pair, and the published method's votes beside them."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flare.core.experiments.evaluation.outcomes import Outcome, Relation
from flare.formats.results import Finding, Method, Verdict

_COLOURS = {Relation.INDEPENDENT: "#0072b2", Relation.BOT: "#777777", Relation.COPY: "#d55e00"}
_MARKERS = {Verdict.MATCH: "o", Verdict.INCONCLUSIVE: "^", Verdict.NO_MATCH: "x"}


def plot_scores(outcomes: Sequence[Outcome]) -> bytes:
    """A PNG with one panel for each game and method, of the pairs that count."""
    panels: dict[tuple[str, Method], list[Outcome]] = {}
    for outcome in outcomes:
        if not outcome.left_out:
            panels.setdefault((outcome.env, outcome.finding.method), []).append(outcome)
    columns = min(max(len(panels), 2), 4 if len(panels) > 4 else 2)
    rows = max(-(-len(panels) // columns), 1)
    figure = Figure(figsize=(4.4 * columns, 3.8 * rows + 0.5), layout="constrained")
    for place, ((env, method), pairs) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(f"{env}, {method}", parse_math=False)
        _draw(axes, pairs)
    legend = [Line2D([], [], ls="", marker="s", color=c, label=r) for r, c in _COLOURS.items()]
    legend += [Line2D([], [], ls="", marker=m, color="k", label=v) for v, m in _MARKERS.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()


def _draw(axes: Axes, pairs: Sequence[Outcome]) -> None:
    scatter = np.random.default_rng(0)
    for pair in pairs:
        x, y = _point(pair.finding)
        if y is None:
            y = list(Relation).index(pair.relation) + scatter.uniform(-0.3, 0.3)
        marker = _MARKERS[pair.finding.verdict]
        axes.plot(x, y, marker, color=_COLOURS[pair.relation], alpha=0.55, markersize=5)
    finding = pairs[0].finding
    axes.set_xlim(-0.03, 1.03)
    axes.grid(alpha=0.25)
    if finding.mask:
        axes.set(xlabel="clean score", ylabel="mask score", ylim=(-0.03, 1.03))
    else:
        axes.set_xlabel("boundary score" if finding.boundary else "share of votes for stolen")
        axes.set_yticks(range(len(Relation)), list(Relation))


def _point(finding: Finding) -> tuple[float, float | None]:
    if finding.clean and finding.mask:
        return finding.clean.value, finding.mask.value
    if finding.votes:
        return finding.votes.stolen / max(finding.votes.cast, 1), None
    return finding.boundary.value if finding.boundary else 0.0, None
