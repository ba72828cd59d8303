"""Interval bounds on a network's scores, over a box of inputs (Gowal et al., 2018)."""

import torch
from torch import Tensor

from flare.core.policies.graph import Graph, Node
from flare.core.policies.network import Network
from flare.errors import FlareError

_LAYERS = ("Conv", "Gemm", "MatMul")
_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze", "Identity")
_RISING = (
    *("Relu", "Tanh", "Sigmoid", "Softplus", "Clip", "MaxPool", "AveragePool", "GlobalAveragePool"),
    *("Transpose", "Dropout", *_RESHAPES),
)
"""They keep order: larger inputs never give smaller outputs."""
_WITH_A_CONSTANT = ("Add", "Sub", "Mul", "Div")
_RISING_IF_POSITIVE = ("LeakyRelu", "Elu")


def check_bounded(graph: Graph) -> None:
    """Raise FlareError unless the network is a chain of known steps that ends in a dense layer."""
    source = graph.input
    for node in graph.nodes:
        is_link = node.inputs[0] == source and all(n in graph.tensors for n in node.inputs[1:])
        if not is_link or not _is_known(node):
            raise FlareError(
                f"RADIAL needs interval bounds, and this network's {node.op} has none. It takes a "
                "chain of convolutions, dense layers, pooling and rising activations."
            )
        source = node.outputs[0]
    last = [node.op for node in graph.nodes if node.op not in ("Add", *_RESHAPES)][-1:]
    if last not in (["Gemm"], ["MatMul"]):
        raise FlareError("RADIAL needs interval bounds, and those need a plain dense last layer.")


def score_bounds(network: Network, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Bounds on the scores, with the last layer centred across actions, which tightens them."""
    last = network.graph.layers[-1]
    for node in network.graph.nodes:
        apply = network.operator(node.outputs[0])
        operands = [network.weights[name] for name in node.inputs[1:]]
        if node is last:
            axis = 0 if node.attributes.get("transB") else 1
            weights, *biases = operands
            operands = [weights - weights.mean(axis, keepdim=True), *(b - b.mean() for b in biases)]
        if node.op in _LAYERS:
            centre = apply((high + low) / 2, *operands)
            radius = apply((high - low) / 2, operands[0].abs()).abs()
            low, high = centre - radius, centre + radius
        elif node.op in ("Mul", "Div"):
            ends = apply(low, *operands), apply(high, *operands)
            low, high = torch.minimum(*ends), torch.maximum(*ends)
        else:
            low, high = apply(low, *operands), apply(high, *operands)
    return low, high


def _is_known(node: Node) -> bool:
    if node.op in _RISING_IF_POSITIVE:
        slope = node.attributes.get("alpha", 1.0)
        return isinstance(slope, int | float) and slope >= 0
    return node.op in (*_LAYERS, *_RISING, *_WITH_A_CONSTANT)
