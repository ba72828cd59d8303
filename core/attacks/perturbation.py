"""How far an attacker may move an observation."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flare.core.envs.games import spaces_of
from flare.core.rl.states import watch
from flare.formats.profile import Profile
from flare.policy import Observations, Policy


@dataclass(frozen=True)
class PerturbationBound:
    """How far each value may be moved, in the observation's own units."""

    size: Tensor
    is_pixels: bool

    def moved(self, states: Tensor, signs: Tensor) -> Tensor:
        moved = states + self.size.to(signs.device) * signs
        return moved.clamp(0, 255) if self.is_pixels else moved

    def observations(self, states: Observations, signs: Tensor) -> Observations:
        """Frames stay whole grey levels, as a replay buffer stores them."""
        moved = self.moved(torch.tensor(states), signs.cpu())
        return (moved.round() if self.is_pixels else moved).numpy().astype(states.dtype)


def bound_in_play(
    epsilon: float, policy: Policy, profile: Profile, rng: np.random.Generator
) -> PerturbationBound:
    """ε is a share of the pixel range, or for vectors, of each value's spread as `policy` plays."""
    if spaces_of(profile).has_frames:
        return PerturbationBound(torch.tensor(255.0 * epsilon), is_pixels=True)
    spread = watch(policy, profile, rng).std(axis=0)
    return PerturbationBound(torch.from_numpy(epsilon * spread), is_pixels=False)
