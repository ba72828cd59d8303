"""The black-box interface: all that verification may know of a suspect."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Observations = NDArray[Any]
"""A batch: uint8 for frames, float32 for anything else."""
Actions = NDArray[np.int64]

NO_ANSWER = -1
"""A failed query. It is left out for everyone, and never counts as a disagreement."""


class Mode(StrEnum):
    """How a network with noisy layers acts: on its mean weights, or on a new draw each time."""

    MEAN = "mean"
    SAMPLED = "sampled"


@dataclass(frozen=True)
class Spaces:
    """What an environment shows and takes."""

    shape: tuple[int, ...]
    actions: int
    has_frames: bool

    @property
    def dtype(self) -> type[np.uint8 | np.float32]:
        return np.uint8 if self.has_frames else np.float32


class Policy(Protocol):
    def act(self, observations: Observations) -> Actions:
        """One action for each observation. An answer never depends on earlier ones."""


class RandomPolicy:
    """The yardstick for whether an agent can play."""

    def __init__(self, actions: int, rng: np.random.Generator) -> None:
        self._actions, self._rng = actions, rng

    def act(self, observations: Observations) -> Actions:
        return self._rng.integers(self._actions, size=len(observations))
