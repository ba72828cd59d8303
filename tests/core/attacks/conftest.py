import pytest
import torch

from flare.core.attacks.tuning import Tuning
from flare.core.envs.catalog import resolve_profile
from flare.core.policies.network import Network
from flare.core.rl.training import Run, train
from tests.core.envs.toys import ALLOWED, LENGTH

_QUICK = {"envs": 4, "rollout_steps": 32, "minibatch": 64, "hidden_units": 16, "gamma": 0.5}


@pytest.fixture(scope="module", autouse=True)
def _toys_and_short_tuning():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLARE_ALLOWED_ENVS", ALLOWED)
        for preset in "GENTLE", "HARD":
            patch.setattr(f"flare.core.attacks.catalog.{preset}", Tuning(1024, 0.01, 0.3))
        yield


def _player(env, **overrides):
    run = Run(resolve_profile(env), 1, 20_000, LENGTH, overrides=_QUICK | overrides)
    cpu = torch.device("cpu")
    return Network(train(run, device=cpu).graph, cpu), run.profile


@pytest.fixture(scope="module")
def vector_player(_toys_and_short_tuning):
    return _player("Cue")


@pytest.fixture(scope="module")
def frame_player(_toys_and_short_tuning):
    return _player("FrameCue", network="small")
