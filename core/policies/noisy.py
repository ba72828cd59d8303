"""Learned weight noise (Fortunato et al., 2017). A plain `Network` is the mean mode."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flare.actions import Actions
from flare.core.policies.network import Network, Noise
from flare.core.seeds import draw_seed
from flare.errors import PolicyMismatchError
from flare.modes import Mode
from flare.policy import Observations, Policy

FIRST_SIGMA = 0.5
"""Divided by the root of a layer's inputs."""


def draw_noise(network: Network, rows: int, generator: torch.Generator) -> Noise:
    """Factorised noise: a draw for each of `rows` observations, or with 1, one for them all."""

    def factor(size: int) -> Tensor:
        normal = torch.randn(rows, size, generator=generator)
        return (normal.sign() * normal.abs().sqrt()).to(network.device)

    noise = {}
    for layer in network.graph.layers:
        if (sigma := network.sigmas.get(layer.inputs[1])) is not None:
            sigma = sigma if layer.attributes.get("transB") else sigma.t()
            bias = network.sigmas.get(layer.inputs[2]) if len(layer.inputs) > 2 else None
            factors = factor(sigma.shape[1]), factor(sigma.shape[0])
            noise[layer.outputs[0]] = partial(_layer_noise, sigma, bias, *factors)
    return noise


def _layer_noise(
    sigma: Tensor, bias: Tensor | None, inward: Tensor, outward: Tensor, inputs: Tensor
) -> Tensor:
    """(σ_W ⊙ f(ξ_out) f(ξ_in)ᵀ) x + σ_b ⊙ f(ξ_out), without making the matrix."""
    return outward * functional.linear(inputs * inward, sigma, bias)


class SampledMode:
    """Draws new weights for every action."""

    def __init__(self, network: Network, rng: np.random.Generator) -> None:
        if not network.sigmas:
            raise PolicyMismatchError(
                f"{network.name} has no noisy layers, so it has no sampled mode. Use the mean mode."
            )
        self._network = network
        self._generator = torch.Generator().manual_seed(draw_seed(rng))

    @torch.no_grad()
    def act(self, observations: Observations) -> Actions:
        noise = draw_noise(self._network, len(observations), self._generator)
        return self._network.actions_from(self._network.scores(torch.tensor(observations), noise))


def in_mode(network: Network, mode: Mode, rng: np.random.Generator) -> Policy:
    return network if mode is Mode.MEAN else SampledMode(network, rng)
