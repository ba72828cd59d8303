"""Distillation of a policy with continuous actions: a fresh network is fitted to its actions."""

from dataclasses import replace
from itertools import pairwise
from math import prod

import numpy as np
import torch
from torch.nn.functional import mse_loss

from flare.core.attacks.weights import descendant
from flare.core.envs.games import Games
from flare.core.policies.building import Builder
from flare.core.policies.graph import Graph
from flare.core.policies.network import Network
from flare.core.rl.states import mixed, watch
from flare.core.rl.trainable import Trainable
from flare.core.seeds import stream
from flare.formats.profile import Profile
from flare.policy import Observations
from flare.progress import Progress, silent

_GAMES, _ROUNDS, _BATCH, _STEPS_PER_UPDATE = 8, 5, 128, 4
_HIDDEN_UNITS = (96, 96)
_LEARNING_RATE = 3e-3
_RANDOM_SHARE = 0.05


def distil_by_regression(
    teacher: Network, profile: Profile, *, steps: int, seed: int, progress: Progress = silent
) -> Graph:
    """DAgger (Ross et al., 2011): ever more of the states come from the student's own play."""
    rng = stream(seed, "distillation")
    body = Trainable(_fresh(teacher, watch(teacher, profile, rng), rng), teacher.device)
    student, updates = body.network, steps // _ROUNDS // _STEPS_PER_UPDATE
    optimiser = torch.optim.Adam(body.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _ROUNDS * updates)
    seen = []
    with Games(profile, _GAMES, rng) as games:
        for round_ in range(_ROUNDS):
            for _ in range(steps // _ROUNDS // _GAMES):
                seen.append(games.observations.copy())
                player = student if rng.random() < round_ / _ROUNDS else teacher
                random = teacher.actions.random(_GAMES, rng)
                result = games.step(mixed(player.act(seen[-1]), random, _RANDOM_SHARE, rng))
                games.restart(np.flatnonzero(result.over))
            states = np.concatenate(seen)
            wanted = torch.from_numpy(teacher.act(states)).to(teacher.device)
            for rows in rng.integers(len(states), size=(updates, _BATCH)):
                optimiser.zero_grad()
                loss = mse_loss(student.scores(torch.from_numpy(states[rows])), wanted[rows])
                loss.backward()  # type: ignore[no-untyped-call]
                optimiser.step()
                schedule.step()
            progress((round_ + 1) / _ROUNDS, "distilling")
    return descendant(body.to_graph(), teacher.graph)


def _fresh(teacher: Network, states: Observations, rng: np.random.Generator) -> Graph:
    builder = Builder(states.shape[1:])
    builder.add("Sub", {"mean": states.mean(0, dtype=np.float32)})
    builder.add("Div", {"deviation": states.std(0, dtype=np.float32).clip(0.01)})
    builder.add("Flatten")
    sizes = (prod(states.shape[1:]), *_HIDDEN_UNITS, teacher.actions.size)
    for index, (inputs, outputs) in enumerate(pairwise(sizes)):
        if index:
            builder.add("Relu")
        weights = (rng.uniform(-1, 1, (outputs, inputs)) / inputs**0.5).astype(np.float32)
        builder.add("Gemm", {"weight": weights, "bias": np.zeros(outputs, np.float32)}, transB=1)
    return replace(builder.graph(), continuous=teacher.graph.continuous)
