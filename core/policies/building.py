"""Writes a graph, one operator after another. Needs no torch."""

from typing import Any

from numpy.typing import NDArray

from flare.core.policies.graph import Attribute, Graph, Node

_INPUT = "obs"


class Builder:
    """`last` names the value that the next operator reads. Set it to start a branch."""

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        self.last = _INPUT
        self._shape = input_shape
        self._nodes: list[Node] = []
        self._tensors: dict[str, NDArray[Any]] = {}
        self._sigmas: dict[str, NDArray[Any]] = {}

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
                inputs.append(f"{index}.{role}")
                self._tensors[inputs[-1]] = operand
        self.last = f"x{index}"
        self._nodes.append(
            Node(op=op, inputs=tuple(inputs), outputs=(self.last,), attributes=attributes)
        )
        return self.last

    def add_sigmas(self, sigmas: dict[str, NDArray[Any]]) -> None:
        """Make the latest layer noisy. The keys are those of its operands."""
        index = len(self._nodes) - 1
        self._sigmas |= {f"{index}.{role}": sigma for role, sigma in sigmas.items()}

    def graph(self) -> Graph:
        """It is trusted. One that is built from a file's content goes through `tracing.checked`."""
        nodes, tensors = tuple(self._nodes), dict(self._tensors)
        return Graph(nodes, tensors, _INPUT, self._shape, self.last, sigmas=dict(self._sigmas))
