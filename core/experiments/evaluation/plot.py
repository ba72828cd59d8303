"""The scores of every pair, and the published method's votes beside them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flare.core.experiments.evaluation.counts import PairResult, Relation, way_in_words
from flare.core.experiments.plots import as_png
from flare.formats.results import Verdict

_COLOURS = dict(zip(Relation, ("#0072b2", "#777777", "#d55e00", "#009e73"), strict=True))
_MARKERS = {Verdict.MATCH: "o", Verdict.INCONCLUSIVE: "^", Verdict.NO_MATCH: "x"}


def plot_scores(results: Sequence[PairResult]) -> bytes:
    """A PNG with one panel for each game and way of judging, of the pairs that count."""
    panels: dict[str, list[PairResult]] = {}
    for result in results:
        if not result.left_out:
            way = way_in_words(result.finding.method, result.recorded, result.weights)
            panels.setdefault(f"{result.env}\n{way}", []).append(result)
    columns = 4 if len(panels) > 2 else 2
    rows = max(-(-len(panels) // columns), 1)
    figure = Figure(figsize=(4.4 * columns, 3.6 * rows + 0.5), layout="constrained")
    for place, (title, pairs) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(title, parse_math=False)
        _draw(axes, pairs)
    legend = [Line2D([], [], ls="", marker="s", color=c, label=r) for r, c in _COLOURS.items()]
    legend += [Line2D([], [], ls="", marker=m, color="k", label=v) for v, m in _MARKERS.items()]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    return as_png(figure)


def _draw(axes: Axes, pairs: Sequence[PairResult]) -> None:
    jitter, has_masks = np.random.default_rng(0), all(pair.finding.mask for pair in pairs)
    points: dict[tuple[Relation, Verdict], list[tuple[float, float]]] = {}
    for pair in pairs:
        finding, score = pair.finding, pair.finding.deciding
        y = list(Relation).index(pair.relation) + jitter.uniform(-0.3, 0.3)
        x = score.value if score else np.nan
        if finding.votes:
            x = finding.votes.stolen / max(finding.votes.cast, 1)
        if has_masks and finding.mask:
            y = finding.mask.value
        points.setdefault((pair.relation, finding.verdict), []).append((x, y))
    for (relation, verdict), group in points.items():
        axes.plot(*np.transpose(group), _MARKERS[verdict], color=_COLOURS[relation], alpha=0.55)
    axes.update_datalim([(0, 0), (1, 1)])
    axes.grid(alpha=0.25)
    axes.set_xlabel("share of votes for stolen" if pairs[0].finding.votes else "black-box score")
    if has_masks:
        axes.set_ylabel("mask score")
    else:
        axes.set_yticks(range(len(Relation)), list(Relation))
