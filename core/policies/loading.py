"""From untrusted bytes to a network. A file is read as data: nothing in it is ever executed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from flare.core.envs.games import spaces_of
from flare.core.policies.graph import Graph
from flare.core.policies.inference.graph_readings import GraphDraft
from flare.core.policies.inference.layers import find_layers
from flare.core.policies.inference.selection import settle, settle_without_play
from flare.core.policies.inference.weights_readings import Draft, WeightsDraft
from flare.core.policies.native import read_native
from flare.core.policies.network import Network
from flare.core.policies.orientation import oriented_to
from flare.core.policies.saved.contents import Contents
from flare.core.policies.saved.state_dicts import read_state_dict
from flare.core.policies.saved.unpacking import unpack
from flare.core.policies.tracing import KERNEL_FAILURES
from flare.errors import PolicyFileError, PolicyMismatchError
from flare.formats.doubts import Doubt, caution_of
from flare.formats.policy_limits import MAX_POLICY_BYTES
from flare.formats.profile import Profile
from flare.formats.reading import Choices, Reading
from flare.formats.refusal import (
    EXPORT_AGAIN,
    RefusalError,
    misfit_actions,
    over_limit,
    refusing,
)

__all__ = ["Loaded", "fitted_network", "load_network", "load_policy", "read_policy"]

_PROBE_ROWS = 3


@dataclass(frozen=True, repr=False)
class Loaded:
    network: Network
    format: str
    """`stable-baselines3`, `torch`, `onnx` or `safetensors`."""
    reading: Reading

    def settled(self) -> "Loaded":
        """Itself. Raises PolicyFileError with the question, if its reading has one open."""
        if self.reading.question:
            raise PolicyFileError(f"{self.network.name}: {self.reading.question}")
        return self


@dataclass(frozen=True, repr=False)
class _Parsed:
    format: str
    content: Graph | Contents
    statistics: Contents | None


def load_policy(
    data: bytes,
    profile: Profile | None,
    *,
    name: str,
    device: torch.device,
    given: Mapping[str, str] | None = None,
) -> Loaded:
    """Read a file of any format, and play it where that is needed to settle how.

    Without a `profile` nothing is played, and the file must hold a graph. `given` overrides what
    would be inferred. `name` is for messages. Raises PolicyFileError or PolicyMismatchError.
    """
    given = dict(given or {})
    with refusing(name):
        parsed = _parse(data, given.get("head"))
        draft = _draft(parsed, profile)
        options = draft.options(given)
        if unused := given.keys() - options[0].choices.keys() - {"head"}:
            raise RefusalError(f"has no {min(unused)} to choose. Leave that out of --read.")

    def make(choices: Choices) -> Network:
        with refusing(name):
            return fitted_network(draft.graph(choices), profile, name=name, device=device)

    likeliest = make(options[0].choices)
    reading = (
        settle(options, lambda c: likeliest if c == options[0].choices else make(c), profile)
        if profile
        else settle_without_play(options)
    )
    rivals = list(reading.rivals)
    if given:
        # Whoever states a reading may be wrong, or may want a copy to look like a stranger.
        with suppress(PolicyFileError, PolicyMismatchError):
            unaided = load_policy(data, profile, name=name, device=device).reading
            rivals += [unaided.choices, *unaided.rivals]
    others = {tuple(c.items()): c for c in rivals if c != reading.choices}
    doubted = {"doubts": draft.doubts, "caution": caution_of(draft.doubts)}
    reading = reading.model_copy(update={"rivals": (*others.values(),), **doubted})
    network = likeliest if reading.choices == options[0].choices else make(reading.choices)
    if reading.rivals:
        # A file that is made from this graph no longer holds the other readings.
        graph = network.graph.with_doubts([*draft.doubts, Doubt.OTHER_READINGS])
        network = Network(graph, device, name=name)
    return Loaded(network, parsed.format, reading)


def load_network(
    data: bytes,
    profile: Profile,
    *,
    name: str,
    device: torch.device,
    choices: Choices | None = None,
) -> Network:
    """With the `choices` of an earlier reading, or else as `load_policy` settles it unaided."""
    if choices is None:
        return load_policy(data, profile, name=name, device=device).settled().network
    with refusing(name):
        graph = _draft(_parse(data, choices.get("head")), profile).graph(choices)
    return fitted_network(graph, profile, name=name, device=device)


def read_policy(data: bytes, *, name: str) -> Graph:
    """The graph that `load_policy` finds likeliest without an environment."""
    return load_policy(data, None, name=name, device=torch.device("cpu")).network.graph


def fitted_network(
    graph: Graph, profile: Profile | None, *, name: str, device: torch.device
) -> Network:
    """A network that fits the profile, with its channels where the environment has them.

    Raises PolicyMismatchError, or PolicyFileError if its scores overflow on real frames.
    """
    if profile is None:
        network = Network(graph, device, name=name)
        with refusing(name):
            _probe(network, highest=1)
        return network
    spaces = spaces_of(profile)
    network = Network(oriented_to(graph, spaces.shape), device, name=name)
    if network.graph.input_shape != spaces.shape:
        raise PolicyMismatchError(
            f"{name} takes observations of shape {network.graph.input_shape}, but {profile} "
            f"gives {spaces.shape}. Check the environment and its profile."
        )
    with refusing(name):
        actions = _probe(network, highest=255 if spaces.has_frames else 1)
        if actions != spaces.actions.size:
            raise misfit_actions(actions, spaces.actions.size, of=profile)
    return network


def _parse(data: bytes, head: str | None) -> _Parsed:
    if len(data) > MAX_POLICY_BYTES:
        raise over_limit("bytes", MAX_POLICY_BYTES)
    found = unpack(data)
    content: Graph | Contents
    if not isinstance(found.content, bytes):
        content = found.content
    elif found.format == "onnx":
        from flare.core.policies.onnx_reader import read_onnx  # It takes a second to import.

        content = read_onnx(found.content, found.beside, head)
    else:
        content = read_native(found.content) or read_state_dict(found.content)
    return _Parsed(found.format, content, found.statistics)


def _draft(parsed: _Parsed, profile: Profile | None) -> Draft:
    content, spaces = parsed.content, spaces_of(profile) if profile else None
    if isinstance(content, Graph):
        return GraphDraft(content, parsed.statistics, spaces, is_ours=parsed.format != "onnx")
    if spaces is None:
        find_layers(content)
        raise RefusalError("holds weights but no network. Name its environment with --env.")
    return WeightsDraft(content, parsed.statistics, spaces)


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
