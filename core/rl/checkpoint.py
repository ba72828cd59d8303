"""A training run's state, as safetensors: weights, optimiser and the curve so far."""

from pathlib import Path

import safetensors
import safetensors.torch
import torch

from core.errors import FlareError
from core.files import write_atomically
from core.rl.ppo import Ppo


def save_checkpoint(path: Path, learner: Ppo, *, run: str) -> None:
    """`run` describes the run, so that another one cannot resume from this file."""
    tensors = {f"model/{name}": value for name, value in learner.model.state_dict().items()}
    for index, state in learner.optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    tensors["steps"] = torch.tensor(learner.steps)
    tensors["episodes"] = torch.tensor(learner.episodes, dtype=torch.float64)
    packed = {name: value.cpu().contiguous() for name, value in tensors.items()}
    write_atomically(path, safetensors.torch.save(packed, metadata={"run": run}))


def restore_checkpoint(path: Path, learner: Ppo, *, run: str) -> None:
    """Games in progress are not kept: the resumed run starts new ones."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            saved_run = (file.metadata() or {}).get("run")
        tensors = safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise FlareError(
            f"{path} is not a checkpoint ({error}). Delete it to start again."
        ) from error
    if saved_run != run:
        raise FlareError(
            f"{path} is the checkpoint of a run with other settings ({saved_run}). "
            "Repeat those, or delete it to start again."
        )
    try:
        _load(tensors, learner)
    except (KeyError, RuntimeError, ValueError) as error:
        raise FlareError(
            f"{path} does not fit this run's network. Delete it to start again."
        ) from error


def _load(tensors: dict[str, torch.Tensor], learner: Ppo) -> None:
    weights, optimiser = {}, learner.optimiser.state_dict()
    for key, value in tensors.items():
        match key.split("/", 1):
            case ["model", name]:
                weights[name] = value
            case ["optimiser", rest]:
                index, name = rest.split("/")
                optimiser["state"].setdefault(int(index), {})[name] = value
    learner.model.load_state_dict(weights)
    learner.optimiser.load_state_dict(optimiser)
    learner.steps = int(tensors["steps"])
    learner.episodes = [(int(step), score) for step, score in tensors["episodes"].tolist()]
