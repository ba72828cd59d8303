"""Policies that nobody trained."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flare.actions import Actions, Continuous
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.policy import Observations, Policy, RandomPolicy


@dataclass(frozen=True)
class Constant:
    action: Actions
    """A batch of one."""

    def act(self, observations: Observations) -> Actions:
        return np.repeat(self.action, len(observations), axis=0)


def bots_like(model: Network, seed: int) -> dict[str, Callable[[], Policy]]:
    actions = model.actions
    if isinstance(actions, Continuous):
        constants = [actions.from_outputs(np.full((1, actions.size), v)) for v in (-1, 0, 1)]
    else:
        constants = [np.array([action]) for action in range(actions.size)]
    return {
        **{f"constant {action.flat[0]:g}": partial(Constant, action) for action in constants},
        "random": lambda: RandomPolicy(actions, stream(seed, "random bot")),
        "untrained": partial(untrained, model, seed),
    }


def untrained(model: Network, seed: int) -> Network:
    graph, rng = model.graph, stream(seed, "untrained bot")
    tensors = dict(graph.tensors)
    for layer in graph.layers:
        weights = tensors[layer.inputs[1]]
        spread = (2 * len(weights) / weights.size) ** 0.5
        tensors[layer.inputs[1]] = rng.normal(0, spread, weights.shape).astype(np.float32)
        tensors |= {name: np.zeros_like(tensors[name]) for name in layer.inputs[2:] if name}
    return Network(replace(graph, tensors=tensors), model.device)
