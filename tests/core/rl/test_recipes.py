import subprocess
import sys

import pytest

from flare.core.envs.catalog import VECTOR_TASKS, resolve_profile
from flare.core.pool.recipes import pool_budget, pool_overrides
from flare.core.rl.recipes import ppo_settings


@pytest.mark.parametrize("env", ["Pong", "Enduro", "Cue", *VECTOR_TASKS])
def test_pool_settings_are_valid_repeatable_and_varied(env):
    profile = resolve_profile(env)
    drawn = [ppo_settings(profile, pool_overrides(profile, seed)) for seed in range(10)]
    assert drawn[3] == ppo_settings(profile, pool_overrides(profile, 3))
    assert len(set(drawn)) > 5


def test_only_a_known_game_has_a_return_to_stop_at():
    assert pool_budget(resolve_profile("Pong"))[1] >= 15
    steps, stop_at = pool_budget(resolve_profile("Enduro"))
    assert steps > 0
    assert stop_at is None


def test_recipes_and_attack_names_need_no_torch():
    modules = "flare.core.pool.recipes, flare.core.rl.run, flare.core.attacks.steps"
    check = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
