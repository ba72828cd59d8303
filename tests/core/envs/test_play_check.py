from types import SimpleNamespace

import numpy as np
import pytest

from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import spaces_of
from flare.core.envs.play_check import PlayRecord, check_play
from flare.core.envs.rollout import Episodes
from flare.policy import RandomPolicy


def checked(mean, episodes):
    played = Episodes(np.full(episodes, float(mean)), np.ones(episodes, int))
    return PlayRecord(None, resolve_profile("CartPole"), 0, episodes, played).check()


def test_a_mean_is_held_against_a_mean_and_not_against_a_lucky_episode():
    lucky = checked(500, 5).needed_return
    assert checked(lucky - 1, 5).can_play
    assert not checked(lucky - 1, 1).can_play
    assert checked(0, 20).random_return < checked(0, 20).needed_return < checked(0, 3).needed_return


@pytest.mark.parametrize("env", ["CartPole", "Pendulum", "MountainCarContinuous", "HalfCheetah"])
def test_random_and_idle_players_cannot_play(env):
    if env == "HalfCheetah":
        pytest.importorskip("mujoco")
    profile = resolve_profile(env)
    actions = spaces_of(profile).actions
    idle = SimpleNamespace(act=lambda seen: actions.idle(len(seen)))
    for player in idle, RandomPolicy(actions, np.random.default_rng(1)):
        assert not check_play(player, profile, seed=0, episodes=3).can_play


def test_continuous_player_can_play():
    swinging = SimpleNamespace(act=lambda seen: np.sign(seen[:, 1:] + 1e-9))
    assert check_play(swinging, resolve_profile("MountainCarContinuous"), seed=0).can_play
