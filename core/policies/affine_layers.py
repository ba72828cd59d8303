"""A network's dense and convolutional layers in one layout, whatever format they came in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from flare.core.policies.graph import Node
from flare.core.policies.network import Network
from flare.core.policies.scalings import Scalings, last_scaling
from flare.formats.policy_limits import MAX_WEIGHTS
from flare.policy import Observations

Floats = NDArray[np.float32]

_CLEARLY_MORE_EVEN = 0.05


@dataclass(frozen=True, repr=False)
class AffineLayer:
    name: str
    """Of its pre-activations in the graph."""
    weights: Floats
    """(units, inputs). A convolution's inputs are its channels, each with its whole kernel.

    Of constant factors that look like a trained batch norm's, they take in only the signs. The
    pre-activations are then from before the factors, unless one of those is negative.
    """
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
    """In the order of the graph. Products with a stack of matrices or a vector are left out.

    A hidden layer takes in the batch norms and constant factors on both sides of it, and layers
    with no activation between them count as one.
    """
    scalings = Scalings(network)
    parts = _parts(network, scalings)
    values = network.run(torch.tensor(observations), [part.name for part in parts])
    return [
        AffineLayer(
            part.name,
            part.weights.flatten(1).cpu().numpy(),
            part.bias.cpu().numpy(),
            value.cpu().numpy(),
            activation=scalings.activation_after(part.name),
            is_convolution=part.node.op == "Conv",
        )
        for part, value in zip(parts, values, strict=True)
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


@dataclass(frozen=True, repr=False)
class _Part:
    node: Node
    name: str
    weights: Tensor
    """(units, input units, kernel positions). A dense layer has one position."""
    bias: Tensor
    unit_gains: Tensor | None = None
    input_gains: Tensor | None = None
    """The factors that `weights` took in, in shapes that broadcast to it."""
    unscaled: "_Part | None" = None
    """The layer as it is before `unit_gains`."""


def _parts(network: Network, scalings: Scalings) -> list[_Part]:
    layers = [n for n in network.graph.layers if _is_affine(n, network.weights[n.inputs[1]])]
    parts: dict[str, _Part] = {}  # By the last value that is the layer's result, unchanged.
    room = MAX_WEIGHTS  # A product of two thin matrices can be huge.
    for node in layers:
        part, source = _stored(network, node), node.inputs[0]
        if (first := parts.get(source)) and scalings.is_read_once(source):
            if 0 < (size := _joined_size(first, part)) <= room:
                part, room = _joined(parts.pop(source), part), room - size
        elif node is not layers[0]:
            part = _with_input_scaling(part, scalings)
        steps = scalings.after(part.name)
        shifts = list(takewhile(lambda step: step.op in ("Add", "RoundToBytes"), steps))
        if node is layers[-1] and not scalings.activation_after(part.name):
            steps = shifts
        unscaled = _with_steps(part, shifts, scalings) or part
        if scaled := _with_steps(part, steps, scalings):
            parts[steps[-1].outputs[0] if steps else part.name] = replace(scaled, unscaled=unscaled)
        else:
            parts[unscaled.name] = unscaled
    return [_evenest(part) for part in parts.values()]


def _with_steps(part: _Part, steps: list[Node], scalings: Scalings) -> _Part | None:
    """None if they do not treat all of a unit's positions alike."""
    if not (name := last_scaling(steps)):
        return part
    if not (found := scalings.by_unit(steps, _unit_axis(part.node))):
        return None
    gain, shift = found
    gains, bias = gain[:, None, None], part.bias * gain + shift
    return replace(part, name=name, weights=part.weights * gains, bias=bias, unit_gains=gains)


def _is_affine(node: Node, weights: Tensor) -> bool:
    return node.op == "Conv" or weights.ndim == 2


def _unit_axis(node: Node) -> int:
    return 1 if node.op == "Conv" else -1


def _stored(network: Network, node: Node) -> _Part:
    tensors = network.weights
    weights = tensors[node.inputs[1]].float() * _factor(node, "alpha")
    if node.op == "Conv":
        weights = weights.flatten(2)
    else:
        weights = (weights if node.attributes.get("transB") else weights.t())[..., None]
    bias = weights.new_zeros(len(weights))
    for stored in filter(tensors.__contains__, node.inputs[2:]):
        bias = bias + _factor(node, "beta") * tensors[stored].flatten()
    return _Part(node, node.outputs[0], weights, bias)


def _with_input_scaling(part: _Part, scalings: Scalings) -> _Part:
    steps = scalings.since_activation(part.node.inputs[0])
    if not (found := scalings.by_unit(steps, _unit_axis(part.node))):
        return part
    # Each group of a convolution's filters reads its own channels.
    groups = int(_factor(part.node, "group"))
    gains, shifts = (
        values.reshape(groups, -1, 1).repeat_interleave(len(part.weights) // groups, 0)
        for values in found
    )
    bias = part.bias + (part.weights * shifts).sum((1, 2))
    return replace(part, weights=part.weights * gains, bias=bias, input_gains=gains)


def _joined_size(first: _Part, second: _Part) -> int:
    """Zero unless both are dense, or both ungrouped convolutions of which one has a 1×1 kernel."""
    if _unit_axis(first.node) != _unit_axis(second.node):
        return 0
    kernels = first.weights.shape[2], second.weights.shape[2]
    if min(kernels) > 1 or any(_factor(part.node, "group") > 1 for part in (first, second)):
        return 0
    return len(second.weights) * first.weights.shape[1] * max(kernels)


def _joined(first: _Part, second: _Part) -> _Part:
    weights = torch.einsum("omk,mil->oikl", second.weights, first.weights).flatten(2)
    bias = second.bias + second.weights.sum(2) @ first.bias
    gains = None if first.input_gains is None else first.input_gains[:1]
    return replace(second, weights=weights, bias=bias, input_gains=gains)


def _evenest(part: _Part) -> _Part:
    """Without the sizes of unequal gains, unless those make its weights clearly more even.

    A trained batch norm's gains follow from the initial weights, so two strangers with one seed
    share them, and would seem to have learned alike. Gains that undo a thief's rescaling differ
    from those in that they even the weights out.
    """
    forms = [(0.0, part)]
    if (sizes := _unequal_sizes(part.unit_gains)) is not None:
        is_positive = part.unit_gains is not None and (part.unit_gains > 0).all()
        signed = replace(part, weights=part.weights / sizes)
        forms.append((_CLEARLY_MORE_EVEN, (is_positive and part.unscaled) or signed))
    if (sizes := _unequal_sizes(part.input_gains)) is not None:
        forms += [
            (lead + _CLEARLY_MORE_EVEN, replace(form, weights=form.weights / sizes))
            for lead, form in forms
        ]
    if len(forms) == 1:
        return part
    return min(forms, key=lambda form: _unevenness(form[1].weights) - form[0])[1]


def _unequal_sizes(gains: Tensor | None) -> Tensor | None:
    if gains is None or gains.abs().min() == gains.abs().max():
        return None
    return torch.where(gains != 0, gains.abs(), 1)


def _unevenness(weights: Tensor) -> float:
    """The variance of the rows' lengths over their squared mean, plus that of the columns'."""
    lengths = (torch.linalg.vector_norm(weights, dim=(axis, 2)) for axis in (0, 1))
    return sum(float(each.var(correction=0) / each.mean().square()) for each in lengths)


def _factor(node: Node, name: str) -> float:
    value = node.attributes.get(name, 1)
    return value if isinstance(value, int | float) else 1
