import numpy as np
import pytest
import torch

from flare.core.attacks.bounds import check_bounded, score_bounds
from flare.core.attacks.catalog import check_attacks
from flare.core.attacks.radial import adversarial_loss, ramp
from flare.core.attacks.retraining import retrain, tuning_run
from flare.core.attacks.weights import prune
from flare.core.envs.catalog import resolve_profile
from flare.core.policies.building import Builder
from flare.core.policies.network import Network
from flare.core.rl.dqn import Dqn
from flare.core.rl.settings import Algorithm
from flare.core.rl.setup import open_run
from flare.core.rl.states import watch
from flare.errors import FlareError
from tests.core.rl.runs import CPU, quick_run

PAPERS = [Algorithm.A2C, Algorithm.DQN, Algorithm.PPO]


def test_the_first_update_sees_the_stolen_target_and_the_cut_rate(vector_player, monkeypatch):
    victim, profile = vector_player
    update, seen = Dqn.update, []

    def watched(learner):
        states = torch.eye(3)
        same = torch.equal(learner.model(states), learner.target(states))
        stolen = torch.equal(learner.target.body.network.scores(states), victim.scores(states))
        rate = learner.optimiser.param_groups[0]["lr"]
        seen.append((same, stolen, rate, learner.exploration(), len(learner.optimiser.state)))
        update(learner)

    monkeypatch.setattr(Dqn, "update", watched)
    list(retrain(victim, profile, Algorithm.DQN, [200], seed=0))
    usual = quick_run("Cue", Algorithm.DQN).settings().learning_rate
    assert seen[0] == (True, True, usual / 100, 0.01, 0)


def test_the_papers_rates_are_cut_to_a_hundredth():
    runs = (tuning_run(algorithm, resolve_profile("Pong"), steps=1, seed=0) for algorithm in PAPERS)
    assert [run.settings().learning_rate for run in runs] == pytest.approx([7e-6, 1e-6, 2.5e-6])


@pytest.mark.parametrize("hold_zeros", [True, False])
@pytest.mark.parametrize("algorithm", PAPERS)
def test_the_same_weights_are_zero_after_ten_updates(algorithm, hold_zeros, vector_player):
    victim, profile = vector_player
    pruned = Network(prune(victim.graph, share=0.25), CPU)
    (tuned,) = retrain(pruned, profile, algorithm, [700], seed=0, hold_zeros=hold_zeros)
    name = tuned.layers[1].inputs[1]
    before, after = pruned.graph.tensors[name], tuned.tensors[name]
    assert np.array_equal(before == 0, after == 0) == hold_zeros
    assert (before != after)[before != 0].mean() > 0.5


def test_one_run_is_saved_after_so_many_games(vector_player):
    steps = []

    def note(_share, stage):
        steps.append(int(stage.split()[0]))

    run = retrain(*vector_player, Algorithm.DQN, [10, 40], in_games=True, seed=0, progress=note)
    first, second = (steps[-1] for _ in run)
    assert 10 * 12 <= first < 40 * 12 <= second < 3 * 40 * 12


def test_every_copy_along_a_run_has_learnt_more(vector_player, tmp_path):
    run = retrain(
        *vector_player, Algorithm.DQN, [256, 512, 4096], seed=0, checkpoint=tmp_path / "c"
    )
    assert len({vector_player[0].graph.digest, next(run).digest, next(run).digest}) == 3


@pytest.mark.parametrize("algorithm", [Algorithm.PPO, Algorithm.DQN])
def test_a_value_head_is_fitted_before_tuning(algorithm, vector_player):
    victim, _ = vector_player
    run = quick_run("Cue", algorithm, gamma=0.5, reward_scale=3)
    with open_run(run, CPU, start=victim.graph) as setup:
        found = setup.learner().model(torch.eye(3))
    values = found[1] if algorithm is Algorithm.PPO else found.amax(1)
    # It earns about 3 a step, over twelve steps.
    assert values.tolist() == pytest.approx([5.3] * 3, abs=0.4)


@pytest.mark.parametrize("player", ["frame_player", "vector_player"])
def test_points_in_the_box_stay_within_the_bounds(player, request):
    network, profile = request.getfixturevalue(player)
    states = torch.tensor(watch(network, profile, np.random.default_rng(0))[:8]).float()
    radius, generator = 0.05 * states.max(), torch.Generator().manual_seed(0)
    low, high = score_bounds(network, states - radius, states + radius)
    for _ in range(30):
        scores = network.scores(
            states + radius * torch.randn(states.shape, generator=generator).sign()
        )
        centred = scores - scores.mean(1, keepdim=True)
        assert ((low - 1e-4 <= centred) & (centred <= high + 1e-4)).all()
    low, high = score_bounds(network, states, states)
    assert torch.equal(low, high)
    for action in range(3):
        assert adversarial_loss(network.scores(states), torch.full((8,), action), low, high) == 0


def test_the_adversarial_loss_weighs_each_overlap_by_its_gap():
    values = torch.tensor([[3.0, 1.0, 4.0]])
    assert adversarial_loss(values, torch.tensor([0]), values - 1, values + 1) == 2 * (2 - 2 + 1)


def test_epsilon_rises_smoothly_to_its_full_size():
    assert [ramp(u) for u in (0, 0.125, 0.25, 1, 2)] == pytest.approx([0, 1 / 208, 1 / 13, 1, 1])


def test_radial_refuses_a_network_without_bounds(vector_player):
    builder = Builder((3,))
    builder.add("Gelu")
    builder.add("Gemm", {"weight": np.eye(3, dtype=np.float32)})
    with pytest.raises(FlareError, match="Gelu has none"):
        check_attacks(["radial"], vector_player[1], builder.graph())
    builder = Builder((3,))
    builder.add("Gemm", {"weight": np.eye(3, dtype=np.float32)})
    check_bounded(builder.graph())
    builder.add("Tanh")
    with pytest.raises(FlareError, match="plain dense last layer"):
        check_bounded(builder.graph())
