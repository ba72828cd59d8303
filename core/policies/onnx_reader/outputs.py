"""Finds the scores or actions in a model that goes on to choose an action, or gives more besides.

A policy is judged by its best action, so an ArgMax, a sampler and a softmax are all cut off.
"""

import re

from flare.core.policies.graph import Node
from flare.core.policies.onnx_reader.lowering import Lowering
from flare.core.policies.onnx_reader.parsing import Model
from flare.core.policies.tracing import not_scores
from flare.formats.profile import ActionKind
from flare.formats.refusal import RefusalError, listed, quoted

_RESHAPES = ("Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze")
_SOFTMAXES = ("Softmax", "LogSoftmax")
_NOISE = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_SCORE_NAME = re.compile(r"logit|score|action|polic|prob|^q(_?val\w*)?$", re.IGNORECASE)
_ACTION_NAME = re.compile(r"action|^(mu|mean|loc)$", re.IGNORECASE)
_NO_ACTION_NAME = re.compile(r"value|log_?p|std|sigma|state", re.IGNORECASE)
_MAX_OUTPUTS = 16


class Outputs:
    """Every method raises RefusalError."""

    def __init__(self, model: Model, lowering: Lowering, head: str | None) -> None:
        if head is not None and head not in model.outputs:
            raise RefusalError(f"has no output {quoted(head)}, only {listed(model.outputs)}.")
        self._model, self._names = model, model.outputs if head is None else (head,)
        if len(self._names) > _MAX_OUTPUTS:
            raise _ambiguous(self._names)
        self._lowering = lowering
        self._makers: dict[str, Node] = {}
        self._noisy: set[str] = set()
        self._observed = {model.input}
        known = {"", model.input, *model.tensors}
        for node in model.nodes:
            # Only nodes that are in order, so that no walk backwards can go round in a circle.
            if node.inputs and known.issuperset(node.inputs) and known.isdisjoint(node.outputs):
                self._makers.update(dict.fromkeys(node.outputs, node))
            known.update(node.outputs)
            if node.op in _NOISE or not self._noisy.isdisjoint(node.inputs):
                self._noisy.update(node.outputs)
            if node.op != "Shape" and not self._observed.isdisjoint(node.inputs):
                self._observed.update(node.outputs)

    def stated_kind(self) -> ActionKind | None:
        """Several numbers could be scores or actions, but one number is no choice."""
        if self._model.stated_range:
            return ActionKind.CONTINUOUS
        if self._model.is_ours or any(map(self.choice_behind, self._names)):
            return ActionKind.DISCRETE
        is_single = all(map(self._is_one_number, self._names))
        return ActionKind.CONTINUOUS if is_single else None

    def scores(self) -> str:
        """The name of the value with one score for each action."""
        if choices := [node for name in self._names if (node := self.choice_behind(name))]:
            found = {self.scores_behind(choice) for choice in choices}
        else:
            rows = [name for name in self._names if self.is_row(name)]
            if not rows:
                raise not_scores(tuple(self._lowering.value(self._names[0]).shape))
            named = [name for name in rows if _SCORE_NAME.search(name)]
            found = {self.logits_behind(name) for name in named or rows}
        if len(found) > 1:
            raise _ambiguous(self._names)
        return found.pop()

    def actions(self) -> str:
        """The name of the mean action. Exporters put it before any value or log-probability."""
        names = [name for name in self._names if not _NO_ACTION_NAME.search(name)] or self._names
        names = [name for name in names if _ACTION_NAME.search(name)] or names
        wide = (name for name in names if not self._is_one_number(name))
        return self._without_noise(next(wide, names[0]))

    def _is_one_number(self, name: str) -> bool:
        try:
            return self._lowering.value(self._without_noise(name)).numel() == 1
        except RefusalError:
            # A log-probability, after the actions, may hold any operator.
            if name == self._names[0]:
                raise
            return True

    def choice_behind(self, name: str) -> Node | None:
        """The node that picks the action, if `name` is its result."""
        while node := self._made_by(name, *_RESHAPES, "Cast", "Gather", "Slice", "Transpose"):
            name = node.inputs[0]
        return self._made_by(name, "ArgMax", "Multinomial")

    def scores_behind(self, choice: Node) -> str:
        name = self._without_noise(choice.inputs[0])
        axis = choice.attributes.get("axis", 0) if choice.op == "ArgMax" else -1
        if not self._spans(name, axis):
            raise not_scores(tuple(self._lowering.value(name).shape))
        return self.logits_behind(name)

    def logits_behind(self, name: str) -> str:
        """Go back through the steps that only normalise a row of scores."""
        logits = name
        while node := self._makers.get(name):
            source = node.inputs[0]
            if self._normalises(node):
                logits = source
            elif node.op not in (*_RESHAPES, "Log"):
                # Those are passed in search of a softmax behind them, and stay if there is none.
                break
            name = source
        while (node := self._made_by(logits, *_RESHAPES)) and self.is_row(node.inputs[0]):
            logits = node.inputs[0]
        return logits

    def is_row(self, name: str) -> bool:
        value = self._lowering.value(name)
        return value.numel() > 1 and value.numel() in value.shape

    def _made_by(self, name: str, *ops: str) -> Node | None:
        node = self._makers.get(name)
        return node if node and node.op in ops else None

    def _spans(self, name: str, axis: object) -> bool:
        """Whether the value is one row, and lies along `axis`."""
        shape = self._lowering.value(name).shape
        if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
            return False
        return self.is_row(name) and shape[axis] > 1

    def _normalises(self, node: Node) -> bool:
        if node.op in _SOFTMAXES:
            return self._spans(node.inputs[0], node.attributes.get("axis", -1))
        # torch's Categorical takes the log-sum-exp off its logits, and divides probs by their sum.
        total = {"Sub": "ReduceLogSumExp", "Div": "ReduceSum"}.get(node.op)
        maker = self._made_by(node.inputs[-1], total) if total else None
        return (
            maker is not None
            and maker.inputs[0] == node.inputs[0]
            and self._lowering.value(node.inputs[-1]).numel() == 1
            and (node.op == "Sub" or self._made_by(node.inputs[0], "Softmax") is not None)
        )

    def _without_noise(self, name: str) -> str:
        """Samplers take the ArgMax of logits plus Gumbel noise, or of probabilities over noise."""
        while name in self._noisy and (node := self._makers.get(name)):
            if node.op in ("Add", "Sub", "Div"):
                operands = node.inputs if node.op == "Add" else node.inputs[:1]
                clean = [n for n in operands if n in self._observed and n not in self._noisy]
                if clean:
                    return clean[0]
            if node.op not in ("Identity", "Cast", *_SOFTMAXES) and not self._is_temperature(node):
                break
            name = node.inputs[0]
        return name

    def _is_temperature(self, node: Node) -> bool:
        if node.op != "Div" or node.inputs[-1] in self._noisy | self._observed:
            return False
        divisor = self._lowering.value(node.inputs[-1])
        return divisor.numel() == 1 and divisor.item() > 0


def _ambiguous(outputs: tuple[str, ...]) -> RefusalError:
    return RefusalError(
        f"has several outputs that could be its actions: {listed(outputs)}. "
        "Say which with --read head=NAME."
    )
