from dataclasses import replace

import numpy as np
import pytest
import torch

from flare.core.attacks.catalog import ATTACKS, apply_attacks, split_attacks
from flare.core.attacks.frame_predictor import PredictorTraining
from flare.core.attacks.steps import Needs, Stage
from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import spaces_of
from flare.core.policies.network import Network
from flare.core.rl.actor_critic import FreshActorCritic
from flare.core.rl.architectures import plan_network
from flare.core.rl.inherited import with_noisy_layers
from flare.core.rl.settings import Settings
from flare.core.rl.states import watch
from flare.errors import FlareError


@pytest.fixture(scope="module")
def atari_player():
    profile = resolve_profile("Pong", {"frame_skip": 1, "noop_max": 0})
    spaces = spaces_of(profile)
    plan = plan_network(spaces, np.zeros((1, *spaces.shape)), Settings(hidden_units=8))
    model = FreshActorCritic(spaces, plan, torch.Generator().manual_seed(0))
    return Network(model.to_graph(), torch.device("cpu")), profile


@pytest.mark.parametrize("name", [name for name in ATTACKS if name != "action-noise"])
def test_every_attack_keeps_the_contract(name, request, monkeypatch):
    attack, trains = ATTACKS[name], ATTACKS[name].default == "20000"
    on_vectors = attack.needs is Needs.VECTORS or (trains and name != "informed")
    kind = "atari" if name in ("fire", "foresight") else "vector" if on_vectors else "frame"
    victim, profile = request.getfixturevalue(f"{kind}_player")
    if name == "draw":
        victim = Network(with_noisy_layers(victim.graph), victim.device)
    monkeypatch.setattr(
        "flare.core.attacks.catalog.PredictorTraining", lambda: PredictorTraining(2, 20, 1, 32)
    )
    states = watch(victim, profile, np.random.default_rng(0))
    name += ":2000" if name == "distil" else ":400" if trains else ""
    shown, weights = states.copy(), {k: v.clone() for k, v in victim.weights.items()}
    shares = []

    copy = apply_attacks([name], victim, profile, seed=1, progress=lambda s, _: shares.append(s))
    again = apply_attacks([name], victim, profile, seed=1)
    actions = copy.policy.act(shown)

    assert (actions.shape, actions.dtype) == ((len(states),), np.int64)
    assert set(actions) <= set(range(spaces_of(profile).actions.size))
    assert np.array_equal(actions, again.policy.act(shown))
    assert copy.network.graph.digest == again.network.graph.digest
    assert np.array_equal(shown, states)
    torch.testing.assert_close(victim.weights, weights, rtol=0, atol=0)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    if attack.stage is Stage.WEIGHTS:
        assert copy.network.graph.digest != victim.graph.digest
        assert copy.network.graph.origin.parents == (victim.graph.digest,)
        assert copy.network.graph.origin.command is None
    else:
        assert copy.network is victim is not copy.policy
    if kind != "atari":
        assert (actions == victim.act(states)).mean() > 0.5


def test_weight_steps_can_be_cached_and_wrapped_later(frame_player):
    victim, profile = frame_player
    steps = ["snap", "noise:0.2", "sample:3", "int8", "random:0.2"]
    changes, wrappers = split_attacks(steps)
    assert (changes, wrappers) == (["noise:0.2", "int8"], ["snap", "sample:3", "random:0.2"])
    whole = apply_attacks(steps, victim, profile, seed=4)
    cached = apply_attacks(changes, victim, profile, seed=4).network
    parts = apply_attacks(wrappers, cached, profile, seed=4)
    states = watch(victim, profile, np.random.default_rng(0))
    assert whole.network.graph.digest == cached.graph.digest
    assert len(cached.graph.origin.parents) == 2
    assert np.array_equal(whole.policy.act(states), parts.policy.act(states))


@pytest.mark.parametrize(
    ("word", "table"),
    [("flip", [1, 0, 4, 5, 2, 3]), ("hold", [1, 1, 4, 5, 4, 5]), ("release", [0, 0, 2, 3, 2, 3])],
)
def test_fire_attacks_keep_the_direction(word, table, atari_player):
    assert apply_attacks([f"fire:{word}"], *atari_player, seed=0).policy.table.tolist() == table


def test_random_fire_flips_half_the_actions(atari_player):
    frames = np.zeros((400, 4, 84, 84), dtype=np.uint8)
    actions = apply_attacks(["fire:random"], *atari_player, seed=0).policy.act(frames)
    assert len(set(actions)) == 2
    assert (actions == atari_player[0].act(frames)).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("env", "step", "message"),
    [
        ("Pong", "prun", "Did you mean prune"),
        ("Pong", "prune:1.5", "from 0 to 1"),
        ("Pong", "prune:nan", "from 0 to 1"),
        ("Pong", "prune:", "from 0 to 1"),
        ("Pong", "quantise:4.5", "whole number"),
        ("Pong", "finetune:soft", "gentle, hard"),
        ("Pong", "permute:2", "no value"),
        ("Pong", "sample:2", "listed twice"),
        ("Pong", "foresight:2", "from 0 to 1"),
        ("Pong", "radial:5", "from 100 to 100,000,000"),
        ("Pong", "grid", "needs vector"),
        ("CartPole", "blur", "needs image"),
        ("CartPole", "fire", "not an Atari game"),
        ("Freeway", "fire", "differ only in FIRE"),
    ],
)
def test_a_bad_step_is_refused_before_any_work(env, step, message, vector_player):
    with pytest.raises(FlareError, match=message):
        apply_attacks(["finetune", "sample", step], vector_player[0], resolve_profile(env), seed=0)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["foresight"], "needs image"),
        (["draw"], "needs noisy layers"),
        (["noisy-dqn", "distil", "draw"], "needs noisy layers"),
    ],
)
def test_an_attack_that_does_not_fit_the_policy_is_refused(steps, message, vector_player):
    with pytest.raises(FlareError, match=message):
        apply_attacks(steps, *vector_player, seed=0)


def test_shuffled_units_take_their_noise_along(vector_player):
    victim, profile = vector_player
    graph = with_noisy_layers(victim.graph)
    graph = replace(graph, sigmas={name: np.abs(graph.tensors[name]) for name in graph.sigmas})
    moved = apply_attacks(["permute"], Network(graph, victim.device), profile, seed=0).network.graph
    assert all(np.array_equal(np.abs(moved.tensors[n]), moved.sigmas[n]) for n in graph.sigmas)
