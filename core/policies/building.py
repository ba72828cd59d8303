"""Writes a graph, one operator after another. Needs no torch."""

from dataclasses import replace
from typing import Any, Self

from numpy.typing import NDArray

from flare.core.policies.graph import Attribute, Graph, Node

_INPUT = "obs"


class Builder:
    """`last` names the value that the next operator reads. Set it to start a branch."""

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        self._start = Graph((), {}, _INPUT, input_shape, _INPUT)
        self.last, self._prefix = _INPUT, ""
        self._nodes: list[Node] = []
        self._tensors: dict[str, NDArray[Any]] = {}
        self._sigmas: dict[str, NDArray[Any]] = {}

    @classmethod
    def after(cls, graph: Graph) -> Self:
        """Goes on from the output of `graph`."""
        builder = cls(graph.input_shape)
        builder._start, builder.last = graph, graph.output
        builder._prefix = graph.unused_prefix("end")
        return builder

    def add(
        self,
        op: str,
        operands: dict[str, NDArray[Any] | str] | None = None,
        **attributes: Attribute,
    ) -> str:
        """Further inputs are tensors, or the names of earlier values. Gives the result's name."""
        index, inputs = len(self._nodes), [self.last]
        for role, operand in (operands or {}).items():
            if isinstance(operand, str):
                inputs.append(operand)
            else:
                inputs.append(f"{self._prefix}{index}.{role}")
                self._tensors[inputs[-1]] = operand
        self.last = f"{self._prefix}x{index}"
        self._nodes.append(
            Node(op=op, inputs=tuple(inputs), outputs=(self.last,), attributes=attributes)
        )
        return self.last

    def add_sigmas(self, sigmas: dict[str, NDArray[Any]]) -> None:
        """Make the latest layer noisy. The keys are those of its operands."""
        index = len(self._nodes) - 1
        self._sigmas |= {f"{self._prefix}{index}.{role}": each for role, each in sigmas.items()}

    def graph(self) -> Graph:
        """It is trusted. One that is built from a file's content goes through `tracing.checked`."""
        start = self._start
        return replace(
            start,
            nodes=(*start.nodes, *self._nodes),
            tensors=start.tensors | self._tensors,
            sigmas=start.sigmas | self._sigmas,
            output=self.last,
        )
