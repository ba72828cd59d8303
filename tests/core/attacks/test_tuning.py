import numpy as np
import pytest

from flare.core.attacks.impact import measure_baseline
from flare.core.attacks.tuning import Tuning, finetune
from flare.core.attacks.weights import derive, prune
from flare.core.policies.network import Network

SHORT = Tuning(steps=2560, divergence=0.01, max_change=0.3)


@pytest.mark.parametrize("hold_zeros", [True, False])
def test_pruned_weights_stay_zero_unless_they_may_regrow(hold_zeros, vector_player):
    victim, profile = vector_player
    pruned = prune(victim.graph, share=0.1)
    tuned = finetune(Network(pruned, victim.device), profile, SHORT, seed=0, hold_zeros=hold_zeros)
    name = pruned.layers[1].inputs[1]
    before, after = pruned.tensors[name], tuned.tensors[name]
    assert np.array_equal(before == 0, after == 0) == hold_zeros
    assert (before != after)[before != 0].mean() > 0.5


def test_tuning_leaves_the_input_scaling_alone(vector_player):
    before = vector_player[0].graph.tensors
    after = finetune(*vector_player, SHORT, seed=0).tensors
    same = {name for name in before if np.array_equal(before[name], after[name])}
    assert same == {"0.centre", "1.scale"}


def test_a_network_of_close_q_values_still_plays_after_tuning(vector_player):
    victim, profile = vector_player
    _, weights, bias = victim.graph.layers[-1].inputs
    flat = {name: victim.graph.tensors[name].astype(np.float32) / 100 for name in (weights, bias)}
    flat[bias] += 2
    q_network = Network(derive(victim.graph, flat), victim.device)
    tuned = Network(finetune(q_network, profile, SHORT, seed=0), victim.device)
    baseline = measure_baseline(q_network, profile, seed=0)
    assert baseline.impact(baseline.mean_return(tuned)) < 0.1


def test_tuning_improves_a_player_with_a_wrong_habit(vector_player):
    victim, profile = vector_player
    bias = victim.graph.layers[-1].inputs[2]
    gaps = victim.scores(victim.weights["0.centre"].new_tensor(np.eye(3)))
    habit = np.array([float(gaps[1, 1] - gaps[1, 0]) * 1.1, 0, 0], dtype=np.float32)
    spoiled = Network(
        derive(victim.graph, {bias: victim.graph.tensors[bias] + habit}), victim.device
    )
    tuned = finetune(spoiled, profile, Tuning(12_000, 0.02, 1), seed=0)
    baseline = measure_baseline(spoiled, profile, seed=0)
    assert baseline.mean_return(Network(tuned, victim.device)) > baseline.original + 1
