"""What every training loop has in common."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from core.errors import FlareError
from core.policies.graph import Graph
from core.rl.arena import Arena
from core.rl.settings import Settings

DIVERGED = (
    "Training met numbers that are not finite. Lower learning_rate or reward_scale, "
    "and check the environment's observations and rewards."
)


class Learner(ABC):
    """A checkpoint holds `kept`, `optimiser`, and the arena's steps and episodes."""

    kept: nn.Module
    optimiser: torch.optim.Optimizer

    def __init__(self, arena: Arena, settings: Settings, *, horizon: int) -> None:
        """`horizon` is the run's last step, which schedules count towards."""
        self.arena, self.horizon, self._shared = arena, horizon, settings

    @property
    def steps(self) -> int:
        return self.arena.steps

    @abstractmethod
    def iterate(self) -> None:
        """Play a little, and learn from it."""

    @abstractmethod
    def to_graph(self) -> Graph:
        """The policy as it stands."""

    def _descend(self, loss: Tensor) -> None:
        settings, groups = self._shared, self.optimiser.param_groups
        if not loss.isfinite():
            raise FlareError(DIVERGED)
        if settings.decay:
            groups[0]["lr"] = settings.learning_rate * max(1 - self.steps / self.horizon, 0)
        self.optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        weights = [weight for group in groups for weight in group["params"]]
        nn.utils.clip_grad_norm_(weights, settings.max_grad_norm, foreach=True)
        self.optimiser.step()
