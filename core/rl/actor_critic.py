"""The networks that on-policy algorithms train."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from flare.core.policies.building import Builder
from flare.core.policies.graph import Graph
from flare.core.rl.architectures import Plan
from flare.policy import Spaces


class ActorCritic(nn.Module, ABC):
    tolerates_bfloat16 = True

    @abstractmethod
    def prepare(self, observations: Tensor) -> Tensor:
        """The part with nothing to learn, which runs once for each observation."""

    @abstractmethod
    def forward(self, prepared: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (batch, actions) and values (batch,)."""

    @abstractmethod
    def to_graph(self) -> Graph:
        """The actor alone, as it is stored."""


class FreshActorCritic(ActorCritic):
    centre: Tensor
    scale: Tensor

    def __init__(self, spaces: Spaces, plan: Plan, generator: torch.Generator) -> None:
        super().__init__()
        self._shape = spaces.shape
        self.register_buffer("centre", torch.tensor(plan.centre))
        self.register_buffer("scale", torch.tensor(plan.scale))
        self.shares_trunk = bool(plan.convolutions)
        if self.shares_trunk:
            layers: list[nn.Module] = []
            for sizes in plan.convolutions:
                layers += [nn.Conv2d(*sizes), nn.ReLU(inplace=True)]
            dense = nn.Linear(plan.features, plan.units)
            self.trunk = nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())
            self.critic = nn.Sequential(nn.Linear(plan.units, 1))
        else:
            self.trunk = perceptron(plan.features, plan.units)
            hidden = perceptron(plan.features, plan.units)
            self.critic = nn.Sequential(*hidden, nn.Linear(plan.units, 1))
        self.actor = nn.Linear(plan.units, spaces.actions.size)
        initialise(self, generator, gains={self.actor: 0.01, self.critic[-1]: 1.0})
        self.trunk.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def prepare(self, observations: Tensor) -> Tensor:
        scaled = (observations - self.centre).div_(self.scale)
        return scaled.contiguous(memory_format=torch.channels_last) if self.shares_trunk else scaled

    def forward(self, prepared: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(prepared)
        values = self.critic(features if self.shares_trunk else prepared)
        return self.actor(features), values.squeeze(1)

    def to_graph(self) -> Graph:
        def stored(**tensors: Tensor) -> dict[str, NDArray[Any] | str]:
            return {name: value.detach().cpu().half().numpy() for name, value in tensors.items()}

        builder = Builder(self._shape)
        builder.add("Sub", stored(centre=self.centre))
        builder.add("Div", stored(scale=self.scale))
        for layer in (*self.trunk, self.actor):
            operands = stored(**dict(layer.named_parameters()))
            if isinstance(layer, nn.Conv2d):
                builder.add("Conv", operands, strides=layer.stride)
            elif isinstance(layer, nn.Linear):
                builder.add("Gemm", operands, transB=1)
            else:
                builder.add({nn.ReLU: "Relu", nn.Tanh: "Tanh", nn.Flatten: "Flatten"}[type(layer)])
        return builder.graph()


def perceptron(features: int, units: int) -> nn.Sequential:
    """Two tanh layers on the flattened input."""
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise((features, units, units)):
        layers += [nn.Linear(inputs, outputs), nn.Tanh()]
    return nn.Sequential(*layers)


def initialise(
    module: nn.Module, generator: torch.Generator, *, gains: dict[nn.Module, float]
) -> None:
    """Orthogonal weights with gain √2, or the one in `gains`, and zero biases."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear) and layer.bias is not None:
            nn.init.orthogonal_(layer.weight, gains.get(layer, 2**0.5), generator=generator)
            nn.init.zeros_(layer.bias)
