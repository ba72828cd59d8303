import os

import gymnasium
import pytest

from tests.simulators import is_installed


@pytest.mark.parametrize(("extra", "env"), [("box2d", "LunarLander-v3"), ("mujoco", "Hopper-v5")])
def test_the_extra_is_enough_to_play(extra, env):
    if not is_installed(extra):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the extra `{extra}`")
    with gymnasium.make(env) as game:
        assert game.reset(seed=0)[0].shape == game.observation_space.shape
