"""Tiny environments, which tests add through FLARE_ALLOWED_ENVS as a team would add its own."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

LENGTH = 12


class Cue(gymnasium.Env):
    """Shows one of three cues. The action of the same number earns 1, paid `delay` steps late."""

    def __init__(self, *, delay=0, frames=False, first_action=0, reward=1.0):
        self.action_space = Discrete(3, start=first_action)
        self.observation_space = Box(0, 255, (2, 36, 36), np.uint8) if frames else Box(-1, 2, (3,))
        self._delay, self._frames, self._reward = delay, frames, reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps, self._owed = 0, [0.0] * self._delay
        return self._show(), {}

    def step(self, action):
        self._steps += 1
        self._owed.append(self._reward * (action - self.action_space.start == self._cue))
        return self._show(), self._owed.pop(0), self._steps == LENGTH, False, {}

    def _show(self):
        self._cue = int(self.np_random.integers(3))
        if not self._frames:
            return (np.eye(3)[self._cue] + self.np_random.uniform(-0.1, 0.1, 3)).astype(np.float32)
        frames = np.full((2, 36, 36), 80, dtype=np.uint8)
        frames[:, 12 * self._cue : 12 * self._cue + 12, 8:28] = 200
        return frames


class FaintCue(Cue):
    """Eight noisy rows, each with a cue weaker than a mask. A fourth action earns nothing."""

    def __init__(self):
        super().__init__()
        self.observation_space, self.action_space = Box(0, 255, (8, 4), np.uint8), Discrete(4)

    def _show(self):
        self._cue = int(self.np_random.integers(3))
        frames = self.np_random.integers(100, 103, (8, 4), dtype=np.uint8)
        frames[:, self._cue] += 10
        return frames


class Endless(gymnasium.Env):
    """Pays 1 a step, and ends only by a time limit."""

    observation_space = Discrete(4)

    def __init__(self, actions=None):
        self.action_space = actions or Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 2, {}

    def step(self, action):
        return 2, 1.0, False, False, {}


_TOYS = {
    "Cue-v0": (Cue, {}),
    "LateCue-v0": (Cue, {"delay": 1}),
    "FrameCue-v0": (Cue, {"frames": True}),
    "FaintCue-v0": (FaintCue, {}),
    "ShiftedCue-v0": (Cue, {"first_action": -1}),
    "NanCue-v0": (Cue, {"reward": float("nan")}),
    "Endless-v0": (Endless, {}),
    "Dial-v0": (Endless, {"actions": Box(-1, 1, (1,))}),
    "Switches-v0": (Endless, {"actions": MultiDiscrete([2, 2])}),
}
for name, (kind, options) in _TOYS.items():
    gymnasium.register(name, kind, kwargs=options, max_episode_steps=20)

ALLOWED = ",".join(f"{__name__}:{name}" for name in _TOYS)
