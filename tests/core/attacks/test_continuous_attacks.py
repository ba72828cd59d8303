from dataclasses import replace

import numpy as np
import pytest
import torch

from flare.core.attacks.catalog import ATTACKS, apply_attacks
from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import spaces_of
from flare.core.policies.building import Builder
from flare.core.policies.graph import Origin
from flare.core.policies.loading import load_network, recorded_profile
from flare.core.policies.native import write_native
from flare.core.policies.network import Network
from flare.core.rl.states import watch
from flare.errors import FlareError
from flare.formats.profile import ActionKind

PENDULUM, CPU = resolve_profile("Pendulum"), torch.device("cpu")


@pytest.fixture(scope="module")
def victim():
    rng, builder = np.random.default_rng(0), Builder((3,))
    for shape, activation in ((16, 3), "Tanh"), ((16, 16), "Relu"), ((1, 16), "Identity"):
        weights, bias = (rng.normal(0, 0.4, size).astype(np.float32) for size in (shape, shape[0]))
        builder.add("Gemm", {"weight": weights, "bias": bias}, transB=1)
        builder.add(activation)
    actions, origin = spaces_of(PENDULUM).actions, Origin(profile=PENDULUM)
    return Network(replace(builder.graph(), continuous=actions, origin=origin), CPU)


@pytest.fixture(scope="module")
def states(victim):
    return np.concatenate([watch(victim, PENDULUM, np.random.default_rng(n)) for n in (0, 1)])


def actions_of(attack, victim, states, profile=PENDULUM):
    return apply_attacks([attack], victim, profile, seed=1).policy.act(states)


@pytest.mark.parametrize(
    "attack",
    [
        "prune",
        "int8",
        "quantise:4",
        "noise",
        "grid",
        "clip",
        "action-noise",
        "random",
        "distil:2000",
    ],
)
def test_copy_acts_much_like_its_victim(attack, victim, states):
    actions, own = actions_of(attack, victim, states), victim.act(states)
    assert (actions.shape, actions.dtype) == ((len(states), 1), np.float32)
    assert np.abs(actions).max() <= 2
    assert not np.array_equal(actions, own)
    assert np.corrcoef(actions.T, own.T)[0, 1] > 0.6
    assert np.array_equal(actions, actions_of(attack, victim, states))


@pytest.mark.parametrize("attack", ["permute", "rescale"])
def test_disguise_changes_every_layer_and_no_action(attack, victim, states):
    copy = apply_attacks([attack], victim, PENDULUM, seed=1).network
    np.testing.assert_allclose(copy.act(states), victim.act(states), atol=1e-5)
    for name in (layer.inputs[1] for layer in victim.graph.layers):
        assert not np.allclose(copy.graph.tensors[name], victim.graph.tensors[name])


@pytest.mark.parametrize("attack", ["grid:1@0,2", "clip:0.3@0,2"])
def test_only_the_listed_features_change(attack, victim, states):
    seen = apply_attacks([attack], victim, PENDULUM, seed=1).policy.clean(states)
    assert (seen != states).any(axis=0).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        *((n, "needs discrete") for n, a in ATTACKS.items() if a.actions is ActionKind.DISCRETE),
        ("grid@3", "from 0 to 2"),
        ("grid@x", "numbers of features"),
        ("prune@1", "Only grid and clip"),
    ],
)
def test_what_does_not_fit_is_refused(attack, message, victim):
    with pytest.raises(FlareError, match=message):
        apply_attacks([attack], victim, PENDULUM, seed=1)


def test_wrapper_acts_alike_under_a_recorded_task(victim, states):
    data = write_native(victim.graph)
    recorded = recorded_profile(data, states, name="copy", actions=None)
    network = load_network(data, recorded, name="copy", device=CPU)
    there = actions_of("grid", network, states, recorded)
    np.testing.assert_array_equal(there, actions_of("grid", victim, states))
