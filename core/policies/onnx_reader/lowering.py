"""Rewrites an exporter's nodes as the operators that a graph may hold, and traces them."""

import torch
from torch import Tensor

from flare.core.policies.graph import Attribute, Node
from flare.core.policies.onnx_reader.parsing import Model
from flare.core.policies.tracing import Tracer, leading_to
from flare.formats.refusal import EXPORT_AGAIN, RefusalError, unsupported_attribute

_CAST_TYPES = {torch.float32: 1, torch.int64: 7, torch.bool: 9}
_LAYOUT_OPERATORS = (
    *("Concat", "Flatten", "Gather", "Identity", "Reshape"),
    *("Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"),
)
_WITH_SIDE_OUTPUTS = ("Dropout", "LayerNormalization", "MaxPool")


class Lowering:
    """Traces only what is asked for, so that a part that is cut off may hold any operator."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._waiting = list(model.nodes)
        self._names = model.unused_names()
        self._uncast = {model.input} if model.takes_integers else set()
        source = next(self._names) if model.batch is None else model.input
        self.tracer = Tracer(model.tensors, source, model.input_shape)
        if model.batch is None:
            self._emit("Squeeze", source, model.input, axes=(0,))

    def value(self, name: str) -> Tensor:
        """The named value for one observation. Raises RefusalError if it cannot be computed."""
        if not self.tracer.knows(name):
            needed = leading_to(self._waiting, [name])
            done = set(map(id, needed))
            self._waiting = [node for node in self._waiting if id(node) not in done]
            for node in needed:
                self._lower(node)
        return self.tracer.value(name)

    def as_row(self, name: str) -> str:
        """The name of the same values with the shape (1, n)."""
        value = self.value(name)
        if value.shape == (1, value.numel()):
            return name
        return self._emit("Reshape", name, shape=(1, -1))

    def _emit(self, op: str, source: str, output: str = "", **attributes: Attribute) -> str:
        output = output or next(self._names)
        self.tracer.add(Node(op=op, inputs=(source,), outputs=(output,), attributes=attributes))
        return output

    def _lower(self, node: Node) -> None:
        self._follow_integers(node)
        if node.op == "Split" and node.inputs:
            self._split(node)
        elif node.op == "CastLike" and len(node.inputs) == 2:
            to = _CAST_TYPES[self.tracer.value(node.inputs[1]).dtype]
            self._emit("Cast", node.inputs[0], node.outputs[0], to=to)
        elif node.op in ("Softmax", "LogSoftmax") and self._model.opset < 13 and node.inputs:
            self._old_softmax(node)
        elif node.op in ("Reshape", "Expand") and node.inputs:
            self.tracer.add(self._for_one_observation(self.tracer.with_settings(node)))
        elif node.op in _WITH_SIDE_OUTPUTS:
            self.tracer.add(node.model_copy(update={"outputs": node.outputs[:1]}))
        else:
            self.tracer.add(node)

    def _follow_integers(self, node: Node) -> None:
        """Observations enter as floats, for the gradients, so bytes would not wrap or round."""
        if node.op in ("Cast", "CastLike", "Shape") or self._uncast.isdisjoint(node.inputs):
            return
        if node.op not in _LAYOUT_OPERATORS:
            raise RefusalError("computes on its integer input. Cast the input to float first.")
        self._uncast.update(node.outputs)

    def _for_one_observation(self, node: Node) -> Node:
        """An export with a fixed batch has that number written into its shapes."""
        shape, source = node.attributes.get("shape"), node.inputs[0] if node.inputs else ""
        if (
            isinstance(shape, tuple)
            and shape[:1] == (self._model.batch,)
            and self.tracer.varies(source)
            and self.tracer.value(source).shape[:1] == (1,)
        ):
            attributes = node.attributes | {"shape": (1, *shape[1:])}
            return node.model_copy(update={"attributes": attributes})
        return node

    def _old_softmax(self, node: Node) -> None:
        """Before opset 13, it spans every axis from `axis` on."""
        shape = tuple(self.tracer.value(node.inputs[0]).shape)
        flat = self._emit("Flatten", node.inputs[0], axis=node.attributes.get("axis", 1))
        self._emit("Reshape", self._emit(node.op, flat), node.outputs[0], shape=shape)

    def _split(self, node: Node) -> None:
        shape, axis = self.tracer.value(node.inputs[0]).shape, node.attributes.get("axis", 0)
        if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
            raise unsupported_attribute("Split", "axis")
        start = 0
        for output, size in zip(node.outputs, self._split_sizes(node, shape[axis]), strict=True):
            end = start + size
            self._emit("Slice", node.inputs[0], output, starts=(start,), ends=(end,), axes=(axis,))
            start = end

    def _split_sizes(self, node: Node, total: int) -> list[int]:
        parts, given = len(node.outputs), node.attributes.get("split")
        if any(node.inputs[1:2]):
            value = self.tracer.value(node.inputs[1])
            if self.tracer.varies(node.inputs[1]) or value.shape != (parts,):
                raise unsupported_attribute("Split", "split")
            given = tuple(value.long().tolist())
        if given is None:
            most = -(-total // parts)
            given = (*[most] * (parts - 1), total - most * (parts - 1))
        sizes = [n for n in given if isinstance(n, int)] if isinstance(given, tuple) else []
        if len(sizes) != parts or sum(sizes) != total or min(sizes) < 1:
            raise RefusalError(f"has a Split whose parts do not add up. {EXPORT_AGAIN}")
        return sizes
