"""MinAtar's Breakout (Young and Tian, 2019), registered as an operator would add an environment.

export FLARE_ALLOWED_ENVS=benchmarks.minatar_breakout:MiniBreakout-v0 PYTHONPATH=.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from minatar.environments import breakout  # type: ignore[import-untyped]
from numpy.typing import NDArray

_Frames = NDArray[np.uint8]


class MiniBreakout(gymnasium.Env[_Frames, np.int64]):
    """Four 10×10 planes of 0 or 255, channels first, with no sticky actions."""

    def __init__(self) -> None:
        self._game = breakout.Env()
        self._moves = self._game.minimal_action_set()
        self.action_space = Discrete(len(self._moves))
        self.observation_space = Box(0, 255, (4, 10, 10), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_Frames, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._game.random = np.random.RandomState(seed)
        self._game.reset()
        return self._frames(), {}

    def step(self, action: np.int64) -> tuple[_Frames, float, bool, bool, dict[str, Any]]:
        reward, is_over = self._game.act(self._moves[action])
        return self._frames(), float(reward), bool(is_over), False, {}

    def _frames(self) -> _Frames:
        return np.where(np.moveaxis(self._game.state(), 2, 0), 255, 0).astype(np.uint8)


gymnasium.register("MiniBreakout-v0", f"{__name__}:MiniBreakout", max_episode_steps=1000)
