"""A network's dense and convolutional layers in one layout, whatever format they came in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from flare.core.policies.describe import ACTIVATIONS
from flare.core.policies.graph import Graph, Node
from flare.core.policies.network import Network
from flare.core.policies.operators import OPERATORS, OperatorKind
from flare.policy import Observations

Floats = NDArray[np.float32]

_BEFORE_ACTIVATION = (
    *("Add", "Sub", "Mul", "Div", "Cast", "Dropout", "Identity", "Transpose"),
    *("BatchNormalization", "LayerNormalization", "MaxPool", "AveragePool"),
)


@dataclass(frozen=True, repr=False)
class AffineLayer:
    name: str
    """Of its pre-activations in the graph."""
    weights: Floats
    """(units, inputs). A convolution's inputs are its channels, each with its whole kernel."""
    bias: Floats
    pre_activations: Floats
    """(batch, units) for a dense layer, and (batch, units, height, width) for a convolution."""
    activation: str | None
    """The ONNX operator that follows, such as `Relu` or `Tanh`, past any norm or pool."""
    is_convolution: bool

    @property
    def samples(self) -> Floats:
        """The pre-activations as (samples, units). Each position of a convolution is a sample."""
        values = self.pre_activations
        return (np.moveaxis(values, 1, -1) if self.is_convolution else values).reshape(
            -1, len(self.weights)
        )


@torch.inference_mode()
def affine_layers(network: Network, observations: Observations) -> list[AffineLayer]:
    """In the order of the graph. Products with a stack of matrices or a vector are left out."""
    graph, parts = network.graph, []
    for node in graph.layers:
        if node.op == "Conv" or network.weights[node.inputs[1]].ndim == 2:
            parts.append((node, *_parameters(network, node)))
    values = network.run(torch.tensor(observations), [name for _, name, _, _ in parts])
    return [
        AffineLayer(
            name,
            weights.cpu().numpy(),
            bias.cpu().numpy(),
            value.cpu().numpy(),
            activation=_activation_after(graph, name),
            is_convolution=node.op == "Conv",
        )
        for (node, name, weights, bias), value in zip(parts, values, strict=True)
    ]


@torch.inference_mode()
def edited_outputs(
    network: Network,
    observations: Observations,
    layer: AffineLayer,
    edit: Callable[[Floats], Floats],
) -> Floats:
    """The scores or unclipped actions, once `edit` has replaced the layer's pre-activations."""

    def replaced(value: Tensor) -> Tensor:
        return torch.tensor(edit(value.cpu().numpy())).to(value)

    batch, edits = torch.tensor(observations), {layer.name: replaced}
    return network.run(batch, [network.graph.output], edits=edits)[0].cpu().numpy()


def _parameters(network: Network, node: Node) -> tuple[str, Tensor, Tensor]:
    """The name of the layer's result, with its bias added; its weights; and that bias."""
    tensors, name = network.weights, node.outputs[0]
    weights = tensors[node.inputs[1]].float()
    is_by_rows = node.op == "Conv" or node.attributes.get("transB")
    weights = (weights.flatten(1) if is_by_rows else weights.t()) * _factor(node, "alpha")
    units = len(weights)
    bias = weights.new_zeros(units)
    for stored in filter(tensors.__contains__, node.inputs[2:]):
        bias = bias + _factor(node, "beta") * tensors[stored].flatten()
    if (adding := _sole_reader(network.graph, name)) and adding.op == "Add":
        axis = 1 - tensors[node.inputs[1]].ndim  # Of the units, counted from the end.
        for stored in filter(tensors.__contains__, adding.inputs):
            if tensors[stored].numel() == units and tensors[stored].shape[axis:][:1] == (units,):
                name, bias = adding.outputs[0], bias + tensors[stored].flatten()
    return name, weights, bias


def _factor(node: Node, name: str) -> float:
    value = node.attributes.get(name, 1)
    return value if isinstance(value, int | float) else 1


def _sole_reader(graph: Graph, name: str) -> Node | None:
    readers = [node for node in graph.nodes if name in node.inputs]
    return readers[0] if len(readers) == 1 else None


def _activation_after(graph: Graph, name: str) -> str | None:
    while node := _sole_reader(graph, name):
        if (
            node.op not in _BEFORE_ACTIVATION
            and OPERATORS[node.op].kind is not OperatorKind.RESHAPE
        ):
            return node.op if node.op in ACTIVATIONS else None
        name = node.outputs[0]
    return None
