"""A false accuser: the owner of an independent agent, whose masks are made to transfer."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from flare.core.envs.task import open_task
from flare.core.fingerprint.flare_masks import FlareSettings
from flare.core.fingerprint.generation import shape_set
from flare.core.fingerprint.sets import BOUND, KEY_BYTES, FingerprintSet
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.formats.profile import Profile
from flare.formats.results import Method
from flare.policy import Observations


def most_alike(agents: Mapping[str, Network], victim: Network, states: Observations) -> str:
    """The best-placed accuser: the agent that most often acts as the victim does."""
    actions = victim.act(states)
    return max(agents, key=lambda name: (agents[name].act(states) == actions).mean())


def forge(
    accuser: Network,
    profile: Profile,
    method: Method,
    epsilon: float,
    settings: FlareSettings,
    *,
    seed: int,
) -> FingerprintSet:
    """A set of size `epsilon`, which no reference holds back or filters."""
    key, bound = stream(seed, "forged key").bytes(KEY_BYTES), int(255 * epsilon)
    made = shape_set(
        accuser,
        (),
        open_task(profile),
        method=method,
        key=key,
        flare_settings=replace(settings, bound=bound),
    )
    if method is Method.FLARE:
        return made
    # Keyed masks end near the corners of their box, so stretching them fills a larger one.
    return replace(made, masks=np.rint(made.masks * (bound / BOUND)).astype(np.int8))
