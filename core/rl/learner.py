"""What every training loop has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn

from flare.core.policies.graph import Graph
from flare.core.rl.settings import Settings
from flare.core.rl.training_games import TrainingGames
from flare.errors import FlareError

DIVERGED = (
    "Training met numbers that are not finite. Lower learning_rate or reward_scale, "
    "and check the environment's observations and rewards."
)


class Learner(ABC):
    """A checkpoint holds `kept`, `optimiser`, and the envs's steps and episodes."""

    kept: nn.Module
    optimiser: torch.optim.Optimizer

    def __init__(self, envs: TrainingGames, settings: Settings, *, horizon: int) -> None:
        """`horizon` is the run's last step, which schedules count towards."""
        self.envs, self.horizon, self._shared = envs, horizon, settings

    @property
    def steps(self) -> int:
        return self.envs.steps

    @abstractmethod
    def iterate(self) -> None:
        """Play a little, and learn from it."""

    @abstractmethod
    def to_graph(self) -> Graph:
        """The policy as it stands."""

    def _descend(self, rows: int, loss_of: Callable[[slice], Tensor]) -> None:
        """One step on the mean loss of a batch. Where memory runs out, that is summed in parts."""
        settings, groups, size = self._shared, self.optimiser.param_groups, rows
        while True:
            try:
                self._accumulate(rows, size, loss_of)
                break
            except torch.OutOfMemoryError:
                if not (size := size // 2):
                    raise
        if settings.decay:
            groups[0]["lr"] = settings.learning_rate * max(1 - self.steps / self.horizon, 0)
        weights = [weight for group in groups for weight in group["params"]]
        nn.utils.clip_grad_norm_(weights, settings.max_grad_norm, foreach=True)
        self.optimiser.step()

    def _accumulate(self, rows: int, size: int, loss_of: Callable[[slice], Tensor]) -> None:
        self.optimiser.zero_grad()
        for start in range(0, rows, size):
            loss = loss_of(slice(start, start + size)) * (min(size, rows - start) / rows)
            if not loss.isfinite():
                raise FlareError(DIVERGED)
            loss.backward()  # type: ignore[no-untyped-call]
