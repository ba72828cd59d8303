"""A thief's changes around a policy. The weights stay as they are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flare.actions import Actions, ActionSpace
from flare.core.policies.network import Network
from flare.core.rl.states import mixed, scores_of
from flare.policy import Observations, Policy

__all__ = ["Filtered", "PartlyRandom", "Remapped", "Sampled", "WithActionNoise"]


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
    """With probability `share`, plays a uniform draw from `actions`."""

    policy: Policy
    share: float
    actions: ActionSpace
    rng: np.random.Generator

    def act(self, observations: Observations) -> Actions:
        chosen = self.policy.act(observations)
        return mixed(chosen, self.actions.random(len(chosen), self.rng), self.share, self.rng)


@dataclass(frozen=True)
class WithActionNoise:
    """Adds Gaussian noise of `deviations` to continuous actions, and clips them again."""

    policy: Policy
    deviations: NDArray[np.float64]
    actions: ActionSpace
    rng: np.random.Generator

    def act(self, observations: Observations) -> Actions:
        noisy = self.rng.normal(self.policy.act(observations), self.deviations)
        return self.actions.from_outputs(noisy)


@dataclass(frozen=True)
class Remapped:
    """With probability `share`, plays `table[action]` in place of `action`."""

    policy: Policy
    table: Actions
    share: float
    rng: np.random.Generator

    def act(self, observations: Observations) -> Actions:
        chosen = self.policy.act(observations)
        return mixed(chosen, self.table[chosen], self.share, self.rng)


@dataclass(frozen=True)
class Filtered:
    """Shows the policy each observation as `clean` leaves it."""

    policy: Policy
    clean: Callable[[Observations], Observations]

    def act(self, observations: Observations) -> Actions:
        return self.policy.act(self.clean(observations))
