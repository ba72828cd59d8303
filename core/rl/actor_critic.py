"""The networks that on-policy algorithms train."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from core.errors import FlareError
from core.policies.graph import Attribute, Graph, Node
from core.policies.policy import Observations, Spaces
from core.rl.settings import Architecture

_CONVOLUTIONS = {  # filters, kernel, stride
    Architecture.SMALL: ((16, 8, 4), (32, 4, 2)),
    Architecture.NATURE: ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
}
_HIDDEN_UNITS = {Architecture.SMALL: 128, Architecture.NATURE: 512, Architecture.MLP: 64}
_FRAME_SCALE = 32.0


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
    """Inputs are centred on `sample`, states of a random player.

    On Pong, taking off the mean frame is worth millions of steps: it leaves only what moves.
    """

    centre: Tensor
    scale: Tensor

    def __init__(
        self,
        spaces: Spaces,
        sample: Observations,
        *,
        architecture: Architecture,
        hidden_units: int | None,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self._shape = spaces.shape
        spread = sample.std(axis=0, dtype=np.float32).clip(0.01) if not spaces.has_frames else None
        self.register_buffer("centre", torch.tensor(sample.mean(axis=0)).half().float())
        self.register_buffer(
            "scale", torch.tensor(_FRAME_SCALE if spread is None else spread).half().float()
        )
        units = hidden_units or _HIDDEN_UNITS[architecture]
        self.shares_trunk = architecture is not Architecture.MLP
        if self.shares_trunk:
            self.trunk = _convolutional(spaces, architecture, units)
            self.critic = nn.Sequential(nn.Linear(units, 1))
        else:
            self.trunk = perceptron(spaces.shape, units)
            self.critic = nn.Sequential(*perceptron(spaces.shape, units), nn.Linear(units, 1))
        self.actor = nn.Linear(units, spaces.actions)
        initialise(self, generator, gains={self.actor: 0.01, self.critic[-1]: 1.0})
        self.trunk.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def prepare(self, observations: Tensor) -> Tensor:
        scaled = (observations - self.centre) / self.scale
        return scaled.contiguous(memory_format=torch.channels_last) if self.shares_trunk else scaled

    def forward(self, prepared: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(prepared)
        values = self.critic(features if self.shares_trunk else prepared)
        return self.actor(features), values.squeeze(1)

    def to_graph(self) -> Graph:
        nodes: list[Node] = []
        tensors: dict[str, NDArray[Any]] = {}

        def add(op: str, operands: dict[str, Tensor], **attributes: Attribute) -> None:
            named = {f"{len(nodes)}.{name}": value for name, value in operands.items()}
            tensors.update({k: v.detach().cpu().half().numpy() for k, v in named.items()})
            source = nodes[-1].outputs[0] if nodes else "obs"
            outputs = (f"x{len(nodes)}",)
            nodes.append(
                Node(op=op, inputs=(source, *named), outputs=outputs, attributes=attributes)
            )

        add("Sub", {"centre": self.centre})
        add("Div", {"scale": self.scale})
        for layer in (*self.trunk, self.actor):
            operands: dict[str, Tensor] = dict(layer.named_parameters())
            if isinstance(layer, nn.Conv2d):
                add("Conv", operands, strides=layer.stride)
            elif isinstance(layer, nn.Linear):
                add("Gemm", operands, transB=1)
            else:
                add({nn.ReLU: "Relu", nn.Tanh: "Tanh", nn.Flatten: "Flatten"}[type(layer)], {})
        return Graph(tuple(nodes), tensors, "obs", self._shape, nodes[-1].outputs[0])


def perceptron(shape: tuple[int, ...], units: int) -> nn.Sequential:
    """Two tanh layers on the flattened input."""
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise((int(np.prod(shape)), units, units)):
        layers += [nn.Linear(inputs, outputs), nn.Tanh()]
    return nn.Sequential(*layers)


def initialise(
    module: nn.Module, generator: torch.Generator, *, gains: dict[nn.Module, float]
) -> None:
    """Orthogonal weights with gain √2, or the one in `gains`, and zero biases."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.orthogonal_(layer.weight, gains.get(layer, 2**0.5), generator=generator)
            nn.init.zeros_(layer.bias)


def _convolutional(spaces: Spaces, architecture: Architecture, units: int) -> nn.Sequential:
    if len(spaces.shape) != 3 or min(spaces.shape[1:]) < 36:
        raise FlareError(
            f"The {architecture} network needs frames of at least 36×36, channels first, but the "
            f"observations have shape {spaces.shape}. Use the mlp network."
        )
    channels, height, width = spaces.shape
    layers: list[nn.Module] = []
    for filters, kernel, stride in _CONVOLUTIONS[architecture]:
        layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU()]
        channels = filters
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(channels * height * width, units), nn.ReLU()
    )
