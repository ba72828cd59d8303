"""A training run's state, as safetensors: weights, optimiser and the curve so far."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from flare.core.rl.learner import Learner
from flare.errors import FlareError
from flare.files import write_atomically
from flare.progress import Progress, silent

_SECONDS_BETWEEN_SAVES = 30


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str
    """Describes the run, so that another one cannot resume from this file."""

    def save(self, learner: Learner) -> None:
        tensors = {f"model/{name}": value for name, value in learner.kept.state_dict().items()}
        for index, state in learner.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        tensors["steps"] = torch.tensor(learner.steps)
        tensors["episodes"] = torch.tensor(learner.envs.episodes, dtype=torch.float64)
        packed = {name: value.cpu().contiguous() for name, value in tensors.items()}
        write_atomically(self.path, safetensors.torch.save(packed, metadata={"run": self.run}))

    def steps(self) -> int:
        """How far the saved run had come, or 0 if there is none."""
        return int(self._read("steps")["steps"]) if self.path.exists() else 0

    def restore(self, learner: Learner) -> None:
        """Games in progress are not kept: the resumed run starts new ones."""
        if not self.path.exists():
            return
        try:
            _load(self._read(), learner)
        except (KeyError, RuntimeError, ValueError) as error:
            raise FlareError(
                f"{self.path} does not fit this run's network. Delete it to start again."
            ) from error

    def _read(self, *names: str) -> dict[str, torch.Tensor]:
        """These tensors, or all."""
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                saved_run = (file.metadata() or {}).get("run")
                tensors = {name: file.get_tensor(name) for name in names or file.keys()}
        except safetensors.SafetensorError as error:
            raise FlareError(
                f"{self.path} is not a checkpoint ({error}). Delete it to start again."
            ) from error
        if saved_run != self.run:
            raise FlareError(
                f"{self.path} is the checkpoint of a run with other settings ({saved_run}). "
                "Repeat those, or delete it to start again."
            )
        return tensors


def drive(
    learner: Learner,
    done: Callable[[], float],
    *,
    checkpoint: Checkpoint | None,
    progress: Progress = silent,
) -> None:
    """Iterate until `done()` reaches 1. Saves now and then, on Ctrl-C, and at the end."""
    saved_at = time.monotonic()
    try:
        share = done()
        while share < 1:
            learner.iterate()
            if checkpoint and time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                checkpoint.save(learner)
                saved_at = time.monotonic()
            share, recent = done(), learner.envs.recent_return()
            shown = "" if recent is None else f", return {recent:.1f}"
            progress(min(share, 1), f"{learner.steps:,} steps{shown}")
    except KeyboardInterrupt:
        if checkpoint:
            checkpoint.save(learner)
        raise
    if checkpoint:
        checkpoint.save(learner)


def _load(tensors: dict[str, torch.Tensor], learner: Learner) -> None:
    weights, optimiser = {}, learner.optimiser.state_dict()
    learnt = [weight for group in learner.optimiser.param_groups for weight in group["params"]]
    for key, value in tensors.items():
        match key.split("/", 1):
            case ["model", name]:
                weights[name] = value
            case ["optimiser", rest]:
                index, name = rest.split("/")
                # A fused optimiser pairs moments with weights by their places in memory.
                laid_out = (
                    torch.empty_like(learnt[int(index)]).copy_(value) if value.ndim else value
                )
                optimiser["state"].setdefault(int(index), {})[name] = laid_out
    learner.kept.load_state_dict(weights)
    learner.optimiser.load_state_dict(optimiser)
    learner.envs.steps = int(tensors["steps"])
    learner.envs.episodes = [(int(step), score) for step, score in tensors["episodes"].tolist()]
