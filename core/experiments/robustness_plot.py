"""A robustness report, as a picture. Needs no torch."""

from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from flare.core.experiments.plots import as_png
from flare.formats.results import Verdict
from flare.formats.studies import MAX_USEFUL_IMPACT, AttackResult

_STYLES = {
    Verdict.MATCH: ("o", "#0072b2"),
    Verdict.INCONCLUSIVE: ("^", "#e69f00"),
    Verdict.NO_MATCH: ("X", "#d55e00"),
}


def plot_robustness(results: Sequence[AttackResult]) -> bytes:
    """A PNG: the return that each attack lost, marked with its verdict."""
    ordered = sorted(results, key=lambda result: -(result.impact or 0))
    lost = [result.impact or 0 for result in ordered]
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(8.5, 1.6 + 0.3 * len(ordered)), layout="constrained")
        axes, right = figure.subplots(), max([1, *lost]) + 0.05
        axes.axvspan(MAX_USEFUL_IMPACT, right, color="#eeeeee", label="too costly for a thief")
        for verdict, (marker, colour) in _STYLES.items():
            places = [place for place, result in enumerate(ordered) if result.verdict is verdict]
            axes.scatter(
                [lost[p] for p in places],
                places,
                60,
                colour,
                marker=marker,
                label=verdict.value,
                zorder=3,
            )
        axes.set_yticks(range(len(ordered)), [result.attack for result in ordered])
        axes.set(xlabel="share of the achievable return lost", xlim=(min([0, *lost]) - 0.05, right))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
        return as_png(figure)
