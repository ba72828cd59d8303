"""A thief's changes around a policy. The weights stay as they are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flare.actions import Actions
from flare.core.policies.network import Network
from flare.core.rl.states import scores_of
from flare.policy import Observations, Policy

__all__ = ["Filtered", "PartlyRandom", "Remapped", "Sampled"]


@dataclass(frozen=True)
class Sampled:
    """Draws each action from softmax(scores / temperature)."""

    network: Network
    temperature: float
    rng: np.random.Generator

    def act(self, observations: Observations) -> Actions:
        logits = scores_of(self.network, observations).double().numpy() / self.temperature
        actions: Actions = (logits + self.rng.gumbel(size=logits.shape)).argmax(1)
        return actions


@dataclass(frozen=True)
class PartlyRandom:
    """With probability `share`, plays a uniform draw from all `actions` actions."""

    policy: Policy
    share: float
    actions: int
    rng: np.random.Generator

    def act(self, observations: Observations) -> Actions:
        chosen = self.policy.act(observations)
        random = self.rng.integers(self.actions, size=len(chosen))
        return np.where(self.rng.random(len(chosen)) < self.share, random, chosen)


@dataclass(frozen=True)
class Remapped:
    """With probability `share`, plays `table[action]` in place of `action`."""

    policy: Policy
    table: Actions
    share: float
    rng: np.random.Generator

    def act(self, observations: Observations) -> Actions:
        chosen = self.policy.act(observations)
        return np.where(self.rng.random(len(chosen)) < self.share, self.table[chosen], chosen)


@dataclass(frozen=True)
class Filtered:
    """Shows the policy each observation as `clean` leaves it."""

    policy: Policy
    clean: Callable[[Observations], Observations]

    def act(self, observations: Observations) -> Actions:
        return self.policy.act(self.clean(observations))
