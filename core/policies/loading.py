"""From untrusted bytes to a network. A file is read as data: nothing in it is ever executed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from core.envs.games import spaces_of
from core.envs.profile import Profile
from core.errors import PolicyMismatchError
from core.policies.foreign import explain_foreign
from core.policies.graph import Graph
from core.policies.limits import MAX_POLICY_BYTES
from core.policies.native import is_safetensors, read_native
from core.policies.network import Network
from core.policies.onnx_reader import is_onnx, read_onnx
from core.policies.orientation import oriented_to
from core.policies.refusal import EXPORT_AGAIN, RefusalError, over_limit, refusing
from core.policies.tracing import KERNEL_FAILURES

__all__ = ["PolicyFile", "check_fit", "fitted_network", "load_network", "read_policy"]

_PROBE_ROWS = 3


@dataclass(frozen=True)
class PolicyFile:
    graph: Graph
    format: str
    """`onnx` or `safetensors`."""


class _Reader(NamedTuple):
    format: str
    recognises: Callable[[bytes], bool]
    read: Callable[[bytes], Graph]
    """Builds its graph with a `tracing.Tracer`, and raises only RefusalError."""


# The first to recognise a file reads it. ONNX has the weakest signature, so it comes last.
_READERS = (
    _Reader("safetensors", is_safetensors, read_native),
    _Reader("onnx", is_onnx, read_onnx),
)


def read_policy(data: bytes, *, name: str) -> PolicyFile:
    """The format is told from the content. `name` is only for the PolicyFileError's message."""
    with refusing(name):
        if len(data) > MAX_POLICY_BYTES:
            raise over_limit("bytes", MAX_POLICY_BYTES)
        reader = next((reader for reader in _READERS if reader.recognises(data)), None)
        if reader is None:
            raise explain_foreign(data)
        graph = reader.read(data)
        _probe(Network(graph, torch.device("cpu")), highest=1)
    return PolicyFile(graph, reader.format)


def check_fit(network: Network, profile: Profile, *, name: str) -> None:
    """Raises PolicyMismatchError, or PolicyFileError if its scores overflow on real frames."""
    spaces = spaces_of(profile)
    if network.graph.input_shape != spaces.shape:
        raise PolicyMismatchError(
            f"{name} takes observations of shape {network.graph.input_shape}, but {profile} "
            f"gives {spaces.shape}. Check the environment and its profile."
        )
    with refusing(name):
        actions = _probe(network, highest=255 if spaces.has_frames else 1)
    if actions != spaces.actions:
        hint = "Check the environment and its profile."
        if profile.atari and not profile.atari.full_action_space and actions == 18:
            hint = "If it was trained on all 18, set full_action_space=true in the profile."
        raise PolicyMismatchError(
            f"{name} has {actions} actions, but {profile} has {spaces.actions}. {hint}"
        )


def fitted_network(graph: Graph, profile: Profile, *, name: str, device: torch.device) -> Network:
    """A network that passes `check_fit`, with its channels where the environment has them."""
    network = Network(oriented_to(graph, spaces_of(profile).shape), device, name=name)
    check_fit(network, profile, name=name)
    return network


def load_network(data: bytes, profile: Profile, *, name: str, device: torch.device) -> Network:
    """Raises PolicyFileError or PolicyMismatchError."""
    return fitted_network(read_policy(data, name=name).graph, profile, name=name, device=device)


def _probe(network: Network, *, highest: int) -> int:
    """Score a batch of noise from 0 to `highest`, and give the number of actions."""
    shape = (_PROBE_ROWS, *network.graph.input_shape)
    noise = np.random.default_rng(0).random(shape, dtype=np.float32) * highest
    try:
        with torch.no_grad():
            scores = network.scores(torch.from_numpy(noise))
    except KERNEL_FAILURES as error:
        raise RefusalError(f"cannot run on a batch of observations. {EXPORT_AGAIN}") from error
    if not scores.isfinite().all():
        raise RefusalError(
            "gives NaN or infinite scores. Check its weights and how it scales observations."
        )
    return scores.shape[1]
