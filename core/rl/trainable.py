"""A graph whose weights can be learnt."""

from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from flare.core.policies.graph import Graph
from flare.core.policies.network import Network
from flare.errors import FlareError


class Trainable(nn.Module):
    """`network` always runs on the weights as they stand."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        super().__init__()
        if not graph.layers:
            raise FlareError("This network has no convolution or dense layer to fine-tune.")
        self.network = network = Network(graph, device)
        self._names = _learnt_tensors(graph)
        self.learnt = nn.ParameterList(_fast_layout(network.weights[name]) for name in self._names)
        self.sigmas = nn.ParameterList(network.sigmas.values())
        network.weights.update(zip(self._names, self.learnt, strict=True))
        network.sigmas.update(zip(list(network.sigmas), self.sigmas, strict=True))

    @property
    def features(self) -> str:
        """The name of the value that the last layer reads."""
        return self.network.graph.layers[-1].inputs[0]

    def hold_zeros(self) -> None:
        """Pruned weights stay pruned: no optimiser here moves a weight that has no gradient."""
        for name in {layer.inputs[1] for layer in self.network.graph.layers}:
            weights = self.network.weights[name]
            if not (kept := weights != 0).all():
                weights.register_hook(kept.mul)  # type: ignore[no-untyped-call]

    def to_graph(self) -> Graph:
        def stored(weights: Tensor) -> NDArray[Any]:
            return weights.detach().cpu().contiguous().numpy().copy()

        network = self.network
        tensors = network.graph.tensors | {n: stored(network.weights[n]) for n in self._names}
        sigmas = {name: stored(sigma) for name, sigma in network.sigmas.items()}
        return replace(network.graph, tensors=tensors, sigmas=sigmas)


def _fast_layout(weights: Tensor) -> Tensor:
    return weights.contiguous(memory_format=torch.channels_last) if weights.ndim == 4 else weights


def _learnt_tensors(graph: Graph) -> list[str]:
    """Weights and biases. The constants that scale inputs are no part of them."""
    products = {layer.outputs[0] for layer in graph.layers}
    biases = [n for n in graph.nodes if n.op == "Add" and not products.isdisjoint(n.inputs)]
    names = (name for node in (*graph.layers, *biases) for name in node.inputs)
    return [name for name in dict.fromkeys(names) if name in graph.tensors]
