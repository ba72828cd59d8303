"""Training settings, and the recipes that are known to work. Needs no torch."""

from collections.abc import Mapping
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from core.envs.profile import Profile
from core.errors import FlareError


class Architecture(StrEnum):
    SMALL = "small"
    NATURE = "nature"
    MLP = "mlp"


class PpoSettings(BaseModel):
    """The defaults are the Atari recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    network: Architecture = Architecture.SMALL
    hidden_units: int | None = Field(default=None, ge=1, le=4096)
    envs: int = Field(default=16, ge=1, le=256)
    rollout_steps: int = Field(default=64, ge=2, le=4096)
    epochs: int = Field(default=4, ge=1, le=100)
    minibatch: int = Field(default=256, ge=2)
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    gamma: float = Field(default=0.98, ge=0, le=1)
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    clip: float = Field(default=0.2, gt=0)
    entropy_weight: float = Field(default=0.01, ge=0)
    value_weight: float = Field(default=0.5, ge=0)
    max_grad_norm: float = Field(default=0.5, gt=0)
    reward_scale: float | None = Field(default=None, gt=0)
    """The learner sees rewards times this. None gives it their sign."""
    action_repeat: int = Field(default=1, ge=1, le=64)
    """Hold each action for this many steps while learning, which explores further."""


_VECTOR_RECIPE: dict[str, object] = {
    "network": Architecture.MLP,
    "gamma": 0.99,
    "reward_scale": 0.05,
}
_TASK_RECIPES: dict[str, dict[str, object]] = {
    "CartPole-v1": {
        "epochs": 6,
        "learning_rate": 2e-3,
        "entropy_weight": 1e-3,
        "reward_scale": 0.1,
    },
    "Acrobot-v1": {"epochs": 6, "learning_rate": 2e-3, "rollout_steps": 32, "action_repeat": 2},
    # A random player never reaches the flag unless it holds each action for a while.
    "MountainCar-v0": {
        "epochs": 8,
        "learning_rate": 2e-3,
        "rollout_steps": 32,
        "minibatch": 128,
        "gamma": 0.98,
        "action_repeat": 8,
    },
    "LunarLander-v3": {
        "epochs": 8,
        "learning_rate": 2e-3,
        "reward_scale": 0.02,
        "action_repeat": 3,
    },
}


def ppo_settings(profile: Profile, overrides: Mapping[str, object] | None = None) -> PpoSettings:
    """The recipe for `profile`, with `overrides` on top."""
    recipe = {} if profile.atari else _VECTOR_RECIPE | _TASK_RECIPES.get(profile.env, {})
    try:
        return PpoSettings.model_validate({**recipe, **(overrides or {})})
    except ValidationError as error:
        fault = error.errors()[0]
        raise FlareError(
            f"Training setting {fault['loc'][0]!r}: {fault['msg']}. "
            f"The settings are {', '.join(PpoSettings.model_fields)}."
        ) from error
