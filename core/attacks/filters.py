"""Input filters that wipe out small perturbations. Each keeps its input's shape and type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from flare.policy import Observations

__all__ = ["background_of", "blur", "clip_features", "round_levels", "round_to_grid", "snap"]


def round_levels(frames: Observations, *, step: int) -> Observations:
    """Round each pixel to the nearest multiple of `step` grey levels."""
    table = ((np.arange(256) + step // 2) // step * step).clip(max=255).astype(np.uint8)
    return table[frames]


def round_to_grid(vectors: Observations, *, steps: NDArray[Any]) -> Observations:
    """Round each feature to a multiple of its own step. A step of 0 leaves it alone."""
    safe = np.where(steps > 0, steps, 1)
    return np.where(steps > 0, np.round(vectors / safe) * safe, vectors).astype(vectors.dtype)


def clip_features(vectors: Observations, *, low: NDArray[Any], high: NDArray[Any]) -> Observations:
    return np.asarray(np.clip(vectors, low, high), vectors.dtype)


def blur(frames: Observations, *, sigma: float) -> Observations:
    """A Gaussian blur of `sigma` pixels over height and width, never across channels.

    Channels are taken to be the shortest axis, which covers both frame stacks and colour images.
    """
    sigmas = [0.0] + [sigma] * (frames.ndim - 1)
    if frames.ndim > 3:
        sigmas[1 + int(np.argmin(frames.shape[1:]))] = 0.0
    blurred = gaussian_filter(frames.astype(np.float32), sigmas, mode="nearest")
    return np.rint(blurred).astype(np.uint8)


def background_of(frames: Observations) -> Observations:
    """Each pixel's median over states of play."""
    background: Observations = np.median(frames, axis=0).astype(np.uint8)
    return background


def snap(frames: Observations, *, background: Observations, tolerance: int) -> Observations:
    """Set each pixel within `tolerance` grey levels of the background to the background."""
    distance = np.maximum(frames, background) - np.minimum(frames, background)
    return np.where(distance <= tolerance, background, frames)
