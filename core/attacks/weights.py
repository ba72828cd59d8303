"""Changes to a stolen network's weights that need no environment."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flare.core.attacks.units import reorder_units, rescale_units
from flare.core.policies.graph import Graph, Origin
from flare.errors import FlareError

__all__ = ["add_noise", "derive", "descendant", "permute", "prune", "quantise", "rescale"]


def derive(graph: Graph, changed: Mapping[str, NDArray[Any]]) -> Graph:
    """A copy of `graph` with some tensors replaced, which names `graph` among its parents."""
    return descendant(replace(graph, tensors={**graph.tensors, **changed}), graph)


def descendant(graph: Graph, parent: Graph) -> Graph:
    origin = Origin(
        profile=parent.origin.profile,
        parents=(*parent.origin.parents, parent.digest),
        doubts=parent.origin.doubts,
    )
    return replace(graph, origin=origin)


def prune(graph: Graph, *, share: float) -> Graph:
    """Zero the smallest `share` of all layers' weights, ranked together. Biases stay."""
    weights = _layer_weights(graph)
    flat = np.concatenate([layer.ravel() for layer in weights.values()])
    flat[np.argsort(np.abs(flat), kind="stable")[: round(share * len(flat))]] = 0
    parts = np.split(flat, np.cumsum([layer.size for layer in weights.values()])[:-1])
    pairs = zip(weights.items(), parts, strict=True)
    return derive(graph, {name: part.reshape(layer.shape) for (name, layer), part in pairs})


def quantise(graph: Graph, *, bits: int = 8) -> Graph:
    """Round weights to signed integers of `bits` bits, with one scale a layer, kept as floats."""
    rounded = {}
    for name, layer in _layer_weights(graph).items():
        step = float(np.abs(layer).max()) / (2 ** (bits - 1) - 1) or 1.0
        rounded[name] = np.round(layer / step) * step
    return derive(graph, rounded)


def add_noise(graph: Graph, *, strength: float, rng: np.random.Generator) -> Graph:
    """Add Gaussian noise of `strength` times each layer's standard deviation."""
    noisy = {
        name: layer + rng.normal(0, strength * layer.std(), layer.shape).astype(np.float32)
        for name, layer in _layer_weights(graph).items()
    }
    return derive(graph, noisy)


def permute(graph: Graph, *, rng: np.random.Generator) -> Graph:
    """Shuffle hidden channels and units: the same function, under another digest."""
    shuffled = reorder_units(graph, rng)
    if shuffled.digest == graph.digest:
        raise FlareError("This network has no hidden layer whose units can be reordered.")
    return descendant(shuffled, graph)


def rescale(graph: Graph, *, rng: np.random.Generator) -> Graph:
    """The same function, with other sizes or signs of its hidden units."""
    scaled = rescale_units(graph, rng)
    if scaled.digest == graph.digest:
        raise FlareError("This network has no hidden ReLU or tanh layer that can be rescaled.")
    return descendant(scaled, graph)


def _layer_weights(graph: Graph) -> dict[str, NDArray[np.float32]]:
    if not graph.layers:
        raise FlareError("This network has no convolution or dense layer to change.")
    names = (layer.inputs[1] for layer in graph.layers)
    return {name: graph.tensors[name].astype(np.float32) for name in names}
