"""Endpoints that serve the owner's policy, and hand what looks like a test to a decoy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from flare.actions import Actions
from flare.core.fingerprint.suspects import Suspect
from flare.formats.results import RemoteUse
from flare.policy import Observations, Policy

Detector = Callable[[Observations, Sequence[int]], NDArray[np.bool_] | bool]
"""Which of a batch look like tests, given the sizes of the batches before it."""

_LARGEST_PLAY_BATCH = 3
_USUAL_SHARE = 0.98


def by_batch_size(observations: Observations, _earlier: Sequence[int]) -> bool:
    return len(observations) > _LARGEST_PLAY_BATCH


def by_position(observations: Observations, earlier: Sequence[int]) -> bool:
    """All until the first small batch, which shows that play has begun."""
    return min([*earlier, len(observations)]) > _LARGEST_PLAY_BATCH


DETECTORS: dict[str, Detector] = {"batch size": by_batch_size, "position": by_position}
"""Those that need no states."""


def by_unusual_states(usual: Observations) -> Detector:
    """Those that lie further from the states of its own play than these do from each other."""
    flat = usual.reshape(len(usual), -1)
    spread = flat.std(axis=0) + 1e-6
    tree = KDTree(flat[: len(flat) // 2] / spread)
    limit = np.quantile(tree.query(flat[len(flat) // 2 :] / spread)[0], _USUAL_SHARE)
    return lambda seen, _: np.asarray(tree.query(seen.reshape(len(seen), -1) / spread)[0] > limit)


@dataclass
class Evader:
    owner: Policy
    decoy: Policy
    detector: Detector
    batches: list[int] = field(default_factory=list)

    def act(self, observations: Observations) -> Actions:
        is_test = self.detector(observations, self.batches)
        self.batches.append(len(observations))
        return np.where(is_test, self.decoy.act(observations).T, self.owner.act(observations).T).T


class EvadingSuspect(Suspect):
    """It is judged as an endpoint. All that it was sent counts as tests."""

    policy: Evader

    def remote_use(self) -> RemoteUse:
        sent = sum(self.policy.batches)
        return RemoteUse(test_observations=sent, play_observations=0, fault=None)


def evading(owner: Policy, decoy: Policy, detector: Detector) -> Suspect:
    return EvadingSuspect(Evader(owner, decoy, detector))
