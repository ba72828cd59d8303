import pytest

from flare.core.envs.catalog import resolve_profile
from flare.core.rl.settings import Algorithm
from flare.core.rl.training import Run, train
from tests.core.rl.runs import CPU


@pytest.mark.parametrize(
    "algorithm",
    [pytest.param(a, marks=[pytest.mark.slow] if "dqn" in a else []) for a in Algorithm],
)
def test_each_recipe_solves_cartpole(algorithm):
    run = Run(resolve_profile("CartPole"), 0, 200_000, 475, algorithm=algorithm)
    assert train(run, device=CPU).mean_return >= 475
