"""The constant scalings and shifts around a layer, which could as well be in its weights."""

from collections.abc import Sequence

import torch
from torch import Tensor

from flare.core.policies.describe import ACTIVATIONS
from flare.core.policies.graph import Node
from flare.core.policies.kernels.pointwise import FLOAT_TYPES
from flare.core.policies.network import Network
from flare.core.policies.operators import OPERATORS, OperatorKind

_SCALINGS = ("Add", "Sub", "Mul", "Div", "Neg", "BatchNormalization")
_BEFORE_ACTIVATION = (
    *(*_SCALINGS, "Cast", "Dropout", "Identity", "RoundToBytes", "Transpose"),
    *("LayerNormalization", "MaxPool", "AveragePool"),
)


class Scalings:
    """A *step* is a node that reshapes its one input, scales and shifts it, or leaves it be."""

    def __init__(self, network: Network) -> None:
        self._network, graph = network, network.graph
        self._makers = {node.outputs[0]: node for node in graph.nodes}
        self._readers: dict[str, list[Node]] = {}
        for node in graph.nodes:
            for name in set(node.inputs):
                self._readers.setdefault(name, []).append(node)
        names = [graph.input, *self._makers]
        values = network.run(torch.zeros(1, *graph.input_shape), names)
        self._shapes = {name: value.shape for name, value in zip(names, values, strict=True)}

    def after(self, name: str) -> list[Node]:
        """The steps that the value takes while it keeps its shape and has one reader."""
        steps, shape = [], self._shapes[name]
        while (node := self._sole_reader(name)) and self._is_step(node):
            if self._shapes[name := node.outputs[0]] != shape:
                break
            steps.append(node)
        return steps

    def since_activation(self, name: str) -> list[Node]:
        """The steps from an activation or a pool to the value, if it comes from one."""
        steps: list[Node] = []
        while (node := self._makers.get(name)) and self._is_step(node):
            steps.append(node)
            name = self._source(node)
        is_activated = node and (self._activation(node) or node.op in ("MaxPool", "AveragePool"))
        return steps[::-1] if is_activated else []

    def by_unit(self, steps: Sequence[Node], axis: int) -> tuple[Tensor, Tensor] | None:
        """Their gain and shift at each index of `axis`. None if they do not scale or shift so."""
        if not last_scaling(steps):
            return None
        shape, weights = self._shapes[self._source(steps[0])], self._network.weights
        both = torch.stack([torch.zeros(shape[1:]), torch.ones(shape[1:])])
        both = both.to(self._network.device, torch.float64)
        for node in steps:
            if not self._is_neutral(node):
                run = self._network.operator(node.outputs[0])
                both = run(*(weights.get(name, both) for name in node.inputs))
        if both.ndim < 2:
            return None
        both = both.movedim(axis, 1).reshape(2, both.shape[axis], -1)
        if not (both.isfinite() & (both == both[..., :1])).all():
            return None
        zero, one = both[..., 0]
        return (one - zero).float(), zero.float()

    def activation_after(self, name: str) -> str | None:
        while node := self._sole_reader(name):
            if activation := self._activation(node):
                return activation
            if node.op not in _BEFORE_ACTIVATION and not _reshapes(node):
                break
            name = node.outputs[0]
        return None

    def is_read_once(self, name: str) -> bool:
        return self._sole_reader(name) is not None

    def _activation(self, node: Node) -> str | None:
        """Quantisers drop a ReLU, and put zero at the lowest byte in its place."""
        if node.op == "RoundToBytes" and node.inputs[2:]:
            zero = self._network.weights.get(node.inputs[2])
            return "Relu" if zero is not None and not zero.any() else None
        return node.op if node.op in ACTIVATIONS else None

    def _is_neutral(self, node: Node) -> bool:
        if node.op == "Cast":
            return node.attributes["to"] in FLOAT_TYPES
        return node.op in ("Dropout", "Identity", "RoundToBytes") and not self._activation(node)

    def _is_step(self, node: Node) -> bool:
        varying = [at for at, name in enumerate(node.inputs) if name in self._shapes]
        if varying != [0] and (varying != [1] or node.op not in ("Add", "Sub", "Mul")):
            return False
        return node.op in _SCALINGS or self._is_neutral(node) or _reshapes(node)

    def _source(self, step: Node) -> str:
        return next(name for name in step.inputs if name in self._shapes)

    def _sole_reader(self, name: str) -> Node | None:
        readers = self._readers.get(name, [])
        return readers[0] if len(readers) == 1 else None


def last_scaling(steps: Sequence[Node]) -> str:
    """The name of its result, or an empty one if no step scales or shifts."""
    return next((node.outputs[0] for node in reversed(steps) if node.op in _SCALINGS), "")


def _reshapes(node: Node) -> bool:
    return OPERATORS[node.op].kind is OperatorKind.RESHAPE
