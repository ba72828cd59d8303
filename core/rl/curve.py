"""A run's learning curve, as a picture."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from flare.core.rl.run import Run

__all__ = ["draw_curve"]

_WINDOW = 20


def draw_curve(episodes: Sequence[tuple[int, float]], run: Run, *, final_return: float) -> bytes:
    """A PNG. `episodes` has the step at which each training episode ended, and its score."""
    steps, scores = np.array(episodes, dtype=np.float64).reshape(-1, 2).T
    means = [scores[max(end - _WINDOW, 0) : end].mean() for end in range(1, len(scores) + 1)]
    figure = Figure(figsize=(8, 4.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.scatter(steps, scores, s=7, color="#a9bfd6", linewidths=0, label="training episode")
    axes.plot(steps, means, color="#1f4e79", label=f"mean of the last {_WINDOW}")
    axes.axhline(
        final_return, color="#c55a11", linestyle="--", label=f"stored agent: {final_return:.1f}"
    )
    axes.set(title=f"{run.profile}, seed {run.seed}", xlabel="environment steps", ylabel="return")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
