"""The shapes of fresh networks, and how they scale their inputs. Needs no torch."""

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from flare.core.rl.settings import Architecture, Settings
from flare.errors import FlareError
from flare.policy import Observations, Spaces

_CONVOLUTIONS = {  # filters, kernel, stride
    Architecture.TINY: ((16, 3, 1),),
    Architecture.SMALL: ((16, 8, 4), (32, 4, 2)),
    Architecture.FLARE: ((32, 8, 4), (64, 4, 2), (32, 3, 1)),
    Architecture.NATURE: ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
}
_HIDDEN_UNITS = {Architecture.FLARE: 512, Architecture.NATURE: 512, Architecture.MLP: 64}
_FRAME_SCALE = 32.0


@dataclass(frozen=True)
class Plan:
    convolutions: tuple[tuple[int, int, int, int], ...]
    """Input channels, filters, kernel and stride."""
    features: int
    """What the first dense layer reads."""
    units: int
    centre: NDArray[np.float32]
    scale: NDArray[np.float32]


def plan_network(spaces: Spaces, sample: Observations, settings: Settings) -> Plan:
    """Inputs are centred on `sample`, states of a random player.

    On Pong, taking off the mean frame is worth millions of steps: it leaves only what moves.
    """
    centre, scale = np.zeros(()), np.array(255.0 if spaces.has_frames else 1.0)
    if settings.centre_inputs:
        centre = sample.mean(axis=0)
        scale = np.array(_FRAME_SCALE) if spaces.has_frames else sample.std(axis=0).clip(0.01)
    # Rounded as they will be stored.
    scaling = [np.asarray(value).astype(np.float16).astype(np.float32) for value in (centre, scale)]
    units = settings.hidden_units or _HIDDEN_UNITS.get(settings.network, 128)
    if settings.network is Architecture.MLP:
        return Plan((), prod(spaces.shape), units, *scaling)
    least = 3 if settings.network is Architecture.TINY else 36
    if len(spaces.shape) != 3 or min(spaces.shape[1:]) < least:
        raise FlareError(
            f"The {settings.network} network needs frames of at least {least}×{least}, channels "
            f"first, but the observations have shape {spaces.shape}. Use the mlp network."
        )
    (channels, height, width), layers = spaces.shape, []
    for filters, kernel, stride in _CONVOLUTIONS[settings.network]:
        layers.append((channels, filters, kernel, stride))
        channels = filters
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return Plan(tuple(layers), channels * height * width, units, *scaling)
