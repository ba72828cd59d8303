"""One Gymnasium environment, with its spaces in our terms."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from flare.actions import ActionSpace, Continuous, Discrete
from flare.core.envs.catalog import Entry
from flare.errors import ProfileError
from flare.policy import Observations, Spaces

MAX_EPISODE_STEPS = 27_000
"""For environments with no limit of their own. It is Atari's 30 minutes at frame skip 4."""

_EXTRAS = {"box2d": "Box2D", "mujoco": "MuJoCo"}


class GymnasiumGame:
    def __init__(self, entry: Entry, **options: Any) -> None:
        self.env = env = _make(entry, options)
        actions = _action_space(entry, env.action_space)
        if env.spec is None or env.spec.max_episode_steps is None:
            env = gymnasium.wrappers.TimeLimit(env, MAX_EPISODE_STEPS)
        if not isinstance(env.observation_space, spaces.Box):
            env = gymnasium.wrappers.FlattenObservation(env)
        box = env.observation_space
        if not isinstance(box, spaces.Box):
            raise ProfileError(f"{entry.name} has observations of no fixed size: {box}.")
        has_frames = box.dtype == np.uint8 and len(box.shape) > 1 and int(box.high.max()) == 255
        self.spaces = Spaces(box.shape, actions, has_frames=has_frames)
        self._wrapped, self._native_actions = env, env.action_space
        self._action: Any = None

    def reset(self, seed: int | None) -> Observations:
        return np.asarray(self._wrapped.reset(seed=seed)[0], dtype=self.spaces.dtype)

    def send(self, action: Any) -> None:
        space = self._native_actions
        if isinstance(space, spaces.Discrete):
            self._action = int(space.start) + action
        else:
            self._action = np.array(action, space.dtype).reshape(space.shape)

    def receive(self) -> tuple[Observations, float, bool, bool, bool]:
        observation, reward, terminated, truncated, _ = self._wrapped.step(self._action)
        return observation, float(reward), terminated, truncated, False

    def close(self) -> None:
        self._wrapped.close()


def _make(entry: Entry, options: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(entry.source, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        module = str(getattr(gymnasium.registry.get(entry.source), "entry_point", ""))
        for extra, library in _EXTRAS.items():
            if module.startswith(f"gymnasium.envs.{extra}."):
                raise ProfileError(
                    f"{entry.name} needs {library}: pip install 'flare-notary[{extra}]'"
                ) from error
        raise ProfileError(f"{entry.name} is allowed but cannot be made: {error}") from error


def _action_space(entry: Entry, space: gymnasium.Space[Any]) -> ActionSpace:
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return Continuous.between(space.low, space.high)
    raise ProfileError(
        f"{entry.name} has compound actions, {space}. "
        "Only one discrete choice, or one list of real numbers, a step can be judged."
    )
