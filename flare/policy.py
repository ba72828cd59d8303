"""The black-box interface: all that verification may know of a suspect."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from flare.actions import Actions, ActionSpace

Observations = NDArray[Any]
"""A batch: uint8 for frames, float32 for anything else."""


@dataclass(frozen=True)
class Spaces:
    """A task's observation space and action space."""

    shape: tuple[int, ...]
    actions: ActionSpace
    has_frames: bool

    @property
    def dtype(self) -> type[np.uint8 | np.float32]:
        return np.uint8 if self.has_frames else np.float32


@dataclass(frozen=True, repr=False)
class States:
    """Observations that an owner meets. No two are equal."""

    observations: Observations
    games: NDArray[np.int64]
    """Those of one game are not independent of each other."""


class Policy(Protocol):
    def act(self, observations: Observations) -> Actions:
        """One action for each observation. An answer never depends on earlier ones."""


class RandomPolicy:
    """The yardstick for whether an agent can play."""

    def __init__(self, actions: ActionSpace, rng: np.random.Generator) -> None:
        self._actions, self._rng = actions, rng

    def act(self, observations: Observations) -> Actions:
        return self._actions.random(len(observations), self._rng)
