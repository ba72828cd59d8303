"""Other people's files, byte for byte as they saved them."""

import pickle

import gymnasium
import pytest
from sb3_contrib import QRDQN
from stable_baselines3 import A2C, DQN, PPO

from flare.core.envs.catalog import resolve_profile
from flare.core.envs.play_check import check_play
from flare.core.policies.inference.trial_play import audition, chance
from flare.errors import PolicyFileError
from flare.formats.side_files import read_with_companions
from tests.core.policies.checkpoints import load

ZIPS = [
    *(f"cartpole/{name}-zoo.zip" for name in ("a2c", "dqn", "ppo", "qrdqn")),
    *(f"lunarlander/{name}.zip" for name in ("a2c-zoo", "dqn-zoo", "ppo-zoo", "ppo-bambika69")),
    "mountaincar/ppo-zoo.zip",
]
PONG = ["dqn-ak811.pth", "dqn-flare.pt", "ppo-davide97l.pth", "ppo-flare.pt", "ppo-siwei0729.pt"]
ALGORITHMS = {"a2c": A2C, "dqn": DQN, "ppo": PPO, "qrdqn": QRDQN}


def opened(shared, name):
    path = shared / "agents/as-saved" / name
    return load(read_with_companions(path), path.parent.name), resolve_profile(path.parent.name)


class WithoutGym(pickle.Unpickler):
    """These statistics name spaces of the old `gym`, which normalising never touches."""

    def find_class(self, module, name):
        if module.startswith(("gym.", "numpy.random")):
            return type(name, (), {"__init__": lambda *_: None, "__setstate__": lambda *_: None})
        return super().find_class(module, name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ZIPS)
def test_zip_plays_and_picks_the_actions_of_stable_baselines3(shared, name):
    loaded, profile = opened(shared, name)
    assert check_play(loaded.settled().network, profile, seed=0).can_play
    played, path = audition(loaded.network, profile), shared / "agents/as-saved" / name
    env, seen = gymnasium.make(profile.env), played.states
    replaced = dict.fromkeys(("learning_rate", "lr_schedule", "clip_range"), 0.0)
    replaced |= {"exploration_schedule": 0.0, "buffer_size": 1, "optimize_memory_usage": False}
    replaced |= {"observation_space": env.observation_space, "action_space": env.action_space}
    peer = ALGORITHMS[path.name.partition("-")[0]].load(path, custom_objects=replaced)
    if (statistics := path.with_name(f"{path.stem}-vecnormalize.pkl")).exists():
        with statistics.open("rb") as file:
            seen = WithoutGym(file).load().normalize_obs(seen)
    assert played.actions.tolist() == peer.predict(seen, deterministic=True)[0].tolist()


@pytest.mark.parametrize("name", PONG)
def test_pong_checkpoint_picks_the_actions_of_its_onnx_twin(shared, name):
    loaded, profile = opened(shared, f"pong/{name}")
    twin = load((shared / "agents/pong" / name).with_suffix(".onnx").read_bytes(), "Pong").network
    network, states = loaded.settled().network, chance(profile).states
    assert network.act(states).tolist() == twin.act(states).tolist()
    assert network.graph.digest == twin.graph.digest


def test_tianshou_dqn_plays_on_its_online_network(shared):
    loaded, profile = opened(shared, "cartpole/dqn-tianshou.pth")
    assert loaded.settled().reading.choices["activation"] == "relu"
    assert "old" not in loaded.reading.choices["layers"]
    assert check_play(loaded.network, profile, seed=0).can_play


def test_tianshou_ppo_plays_on_its_actor_and_is_seen_to_be_untrained(shared):
    loaded, profile = opened(shared, "cartpole/ppo-tianshou.pth")
    assert "critic" not in loaded.settled().reading.choices["layers"]
    assert "before training" in loaded.reading.caution
    assert check_play(loaded.network, profile, seed=0).can_play


def test_continuous_actions_are_refused(shared):
    with pytest.raises(PolicyFileError, match="continuous actions"):
        load((shared / "agents/as-saved/pendulum/ppo-zoo.zip").read_bytes())
