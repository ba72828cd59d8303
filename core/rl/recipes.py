"""Settings that are known to work, and those of the two papers. Needs no torch."""

from collections.abc import Mapping

from flare.core.envs.games import spaces_of
from flare.core.rl.settings import (
    A2cSettings,
    Algorithm,
    Architecture,
    DqnSettings,
    PpoSettings,
    Preset,
    Settings,
)
from flare.errors import FlareError
from flare.formats.profile import Profile
from flare.overrides import validated

_Values = dict[str, object]

_KINDS: dict[Algorithm, type[Settings]] = {
    Algorithm.PPO: PpoSettings,
    Algorithm.A2C: A2cSettings,
    Algorithm.DQN: DqnSettings,
    Algorithm.NOISY_DQN: DqnSettings,
}

_OUTSIDE_ATARI: _Values = {"network": Architecture.MLP, "gamma": 0.99, "reward_scale": 0.05}
_ALGORITHMS_OUTSIDE_ATARI: dict[type[Settings], _Values] = {
    A2cSettings: {"learning_rate": 1e-3, "rollout_steps": 16, "entropy_weight": 1e-3},
    DqnSettings: {
        "envs": 16,
        "hidden_units": 64,
        "dueling": False,
        "double": False,
        "lookahead": 8,
        "learning_rate": 2e-3,
        "batch": 64,
        "steps_per_update": 16,
        "learning_starts": 1_000,
        "target_period": 500,
        "exploration": 0.02,
        "exploration_steps": 10_000,
    },
}
_TASKS: dict[str, _Values] = {
    "CartPole-v1": {"reward_scale": 0.1},
    "Acrobot-v1": {"action_repeat": 2},
    # A random player never reaches the flag unless it holds each action for a while.
    "MountainCar-v0": {"gamma": 0.98, "action_repeat": 8},
    "LunarLander-v3": {"reward_scale": 0.02, "action_repeat": 3},
}
_DQN_TASKS: dict[str, _Values] = {"CartPole-v1": {"lookahead": 16}}
_PPO_TASKS: dict[str, _Values] = {
    "CartPole-v1": {"epochs": 6, "learning_rate": 2e-3, "entropy_weight": 1e-3},
    "Acrobot-v1": {"epochs": 6, "learning_rate": 2e-3, "rollout_steps": 32},
    "MountainCar-v0": {"epochs": 8, "learning_rate": 2e-3, "rollout_steps": 32, "minibatch": 128},
    "LunarLander-v3": {"epochs": 8, "learning_rate": 2e-3},
}

_FLARE: _Values = {"network": Architecture.FLARE, "centre_inputs": False, "gamma": 0.99}
_PLAIN_DQN: _Values = {"envs": 1, "learning_rate": 1e-4, "double": False, "lookahead": 1}
_NOISY_PAPER: _Values = {
    **_FLARE,
    **_PLAIN_DQN,
    "network": Architecture.NATURE,
    "dueling": False,
    "adam_epsilon": 1e-4,
    "buffer": 1_000_000,
    "learning_starts": 50_000,
    "target_period": 40_000,
    "exploration": 0.1,
    "exploration_steps": 1_000_000,
    "last_exploration": 0.01,
}
_PAPERS: dict[tuple[Preset, Algorithm], _Values] = {
    (Preset.PAPER, Algorithm.A2C): _FLARE,
    (Preset.PAPER, Algorithm.PPO): {
        **_FLARE,
        "rollout_steps": 128,
        "minibatch": 512,
        "learning_rate": 2.5e-4,
        "decay": True,
        "clip": 0.1,
    },
    (Preset.PAPER, Algorithm.DQN): {
        **_FLARE,
        **_PLAIN_DQN,
        "hidden_units": 256,
        "huber": False,
        "buffer": 10_000,
        "learning_starts": 10_000,
    },
    (Preset.PAPER, Algorithm.NOISY_DQN): _NOISY_PAPER,
    (Preset.NOISY_PAPER, Algorithm.NOISY_DQN): _NOISY_PAPER,
    (Preset.NOISY_PAPER, Algorithm.DQN): _NOISY_PAPER,
}


def settings_for(
    algorithm: Algorithm,
    profile: Profile,
    overrides: Mapping[str, object] | None = None,
    preset: Preset = Preset.RECIPE,
) -> Settings:
    """Raises FlareError for an unknown setting, or a preset that does not fit."""
    kind = _KINDS[algorithm]
    if preset is Preset.RECIPE:
        values = _recipe(kind, profile)
    elif (preset, algorithm) not in _PAPERS:
        raise FlareError(f"The preset {preset} is for dqn and noisy-dqn, not for {algorithm}.")
    elif not profile.atari:
        raise FlareError(f"The papers' settings are for Atari games, and {profile} is not one.")
    else:
        values = _PAPERS[preset, algorithm]
    if algorithm is Algorithm.NOISY_DQN:
        values = values | {"exploration": 0, "last_exploration": None}
        # At a recipe's high rate the noise fades before it has tried every action, so a recipe
        # keeps its opening of random play.
        values |= {} if preset is Preset.RECIPE else {"first_exploration": 0}
    return validated(kind, {**values, **(overrides or {})}, of="Training")


def ppo_settings(profile: Profile, overrides: Mapping[str, object] | None = None) -> PpoSettings:
    return validated(
        PpoSettings, {**_recipe(PpoSettings, profile), **(overrides or {})}, of="Training"
    )


def _recipe(kind: type[Settings], profile: Profile) -> _Values:
    if profile.atari:
        return {}
    values = _OUTSIDE_ATARI | _ALGORITHMS_OUTSIDE_ATARI.get(kind, {}) | _TASKS.get(profile.env, {})
    spaces = spaces_of(profile)
    if spaces.has_frames and len(spaces.shape) == 3 and 3 <= min(spaces.shape[1:]) < 36:
        values |= {"network": Architecture.TINY, "reward_scale": None, "centre_inputs": False}
    tasks = {PpoSettings: _PPO_TASKS, DqnSettings: _DQN_TASKS}.get(kind, {})
    return values | tasks.get(profile.env, {})
