"""The networks that DQN trains: plain or dueling, with or without learned noise."""

import copy
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from flare.core.policies.building import Builder
from flare.core.policies.graph import Graph
from flare.core.policies.network import Noise
from flare.core.policies.noisy import FIRST_SIGMA, draw_noise
from flare.core.policies.tracing import cut_to
from flare.core.rl.architectures import Plan
from flare.core.rl.trainable import Trainable
from flare.policy import Spaces


class QNetwork(nn.Module):
    """Q = V + A − mean A, where A is `scale` times the graph's output; or that output alone.

    V is `head` applied to the graph's value called `value`.
    """

    def __init__(
        self,
        body: Trainable,
        *,
        value: str | None = None,
        head: nn.Module | None = None,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.body, self.head = body, head or nn.Identity()
        self.scale, self._value = scale, value

    def forward(self, states: Tensor, noise: Noise | None = None) -> Tensor:
        network = self.body.network
        if self._value is None:
            return network.scores(states, noise)
        scores, source = network.run(states, (network.graph.output, self._value), noise)
        values: Tensor = self.head(source)
        return values + self.scale * (scores - scores.mean(1, keepdim=True))

    def noise(self, rows: int, generator: torch.Generator) -> Noise:
        return draw_noise(self.body.network, rows, generator)

    def frozen_copy(self) -> Self:
        """A frozen copy."""
        body = Trainable(self.body.to_graph(), self.body.network.device)
        frozen = type(self)(
            body, value=self._value, head=copy.deepcopy(self.head), scale=self.scale
        )
        return frozen.requires_grad_(False)

    def to_graph(self) -> Graph:
        """Without V, which no action depends on."""
        return cut_to(self.body.to_graph())


def fresh_q_network(
    spaces: Spaces,
    plan: Plan,
    *,
    dueling: bool,
    noisy: bool,
    rng: np.random.Generator,
    device: torch.device,
) -> QNetwork:
    """Weights start uniform within ±1/√p, for p inputs. Only the heads' dense layers are noisy."""
    builder = Builder(spaces.shape)

    def uniform(outputs: int, *inputs: int) -> dict[str, NDArray[Any]]:
        bound = float(np.prod(inputs)) ** -0.5
        shapes = {"weight": (outputs, *inputs), "bias": (outputs,)}
        return {k: rng.uniform(-bound, bound, s).astype(np.float32) for k, s in shapes.items()}

    def dense(inputs: int, outputs: int, *, is_noisy: bool) -> str:
        operands = uniform(outputs, inputs)
        builder.add("Gemm", {**operands}, transB=1)
        if is_noisy:
            sigma = FIRST_SIGMA / inputs**0.5
            builder.add_sigmas({k: np.full_like(v, sigma) for k, v in operands.items()})
        return builder.last

    def stream(source: str, outputs: int) -> str:
        builder.last = source
        dense(features, plan.units, is_noisy=noisy)
        builder.add("Relu")
        return dense(plan.units, outputs, is_noisy=noisy)

    builder.add("Sub", {"centre": plan.centre})
    builder.add("Div", {"scale": plan.scale})
    for channels, filters, kernel, stride in plan.convolutions:
        builder.add("Conv", {**uniform(filters, channels, kernel, kernel)}, strides=(stride,) * 2)
        builder.add("Relu")
    builder.add("Flatten")
    features = plan.features
    if not plan.convolutions:
        dense(features, plan.units, is_noisy=False)
        builder.add("Relu")
        features = plan.units
    trunk = builder.last
    value = stream(trunk, 1) if dueling else None
    stream(trunk, spaces.actions.size)
    return QNetwork(Trainable(builder.graph(), device), value=value)
