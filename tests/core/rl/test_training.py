from dataclasses import replace

import numpy as np
import pytest
import torch

from flare.actions import Discrete
from flare.core.envs.catalog import resolve_profile
from flare.core.policies.network import Network
from flare.core.rl.actor_critic import FreshActorCritic
from flare.core.rl.architectures import plan_network
from flare.core.rl.checkpoint import Checkpoint
from flare.core.rl.on_policy import generalised_advantages
from flare.core.rl.settings import Algorithm, Architecture, Preset, Settings
from flare.core.rl.setup import open_run
from flare.core.rl.training import Run, train
from flare.errors import FlareError
from flare.policy import Spaces
from tests.core.envs.toys import LENGTH
from tests.core.rl.runs import CPU, quick_run

PPO, A2C, DQN, NOISY = Algorithm


def new_learner(env, algorithm=PPO, **overrides):
    with open_run(quick_run(env, algorithm, hidden_units=8, **overrides), CPU) as setup:
        return setup.learner()


@pytest.mark.parametrize(
    ("env", "algorithm", "network", "best"),
    [
        *(("LateCue", algorithm, "mlp", LENGTH - 1) for algorithm in (PPO, A2C, DQN)),
        ("FrameCue", PPO, "small", LENGTH),
        ("FrameCue", DQN, "small", LENGTH),
    ],
)
def test_each_algorithm_learns_a_toy_and_stops_there(env, algorithm, network, best):
    settings = {"network": network, "gamma": 0.5, "learning_rate": 3e-3}
    run = quick_run(env, algorithm, steps=20_000, stop_at=best, **settings)
    trained = train(run, device=CPU)
    assert trained.mean_return == trained.graph.origin.mean_return == best
    assert trained.graph.origin.steps < run.steps


@pytest.mark.parametrize(
    ("env", "algorithm", "network"),
    [*(("Cue", algorithm, "mlp") for algorithm in Algorithm), ("FrameCue", PPO, "small")],
)
def test_one_seed_twice_gives_equal_weights(env, algorithm, network):
    run = quick_run(env, algorithm, network=network)
    first, second, other = (train(r, device=CPU).graph for r in (run, run, replace(run, seed=2)))
    assert first.digest == second.digest != other.digest


def test_init_seed_decides_the_first_weights_only():
    def weights(seed, init_seed):
        graph = train(replace(quick_run(), seed=seed, init_seed=init_seed), device=CPU).graph
        return graph.tensors[graph.layers[1].inputs[1]].ravel()

    one, twin, stranger = weights(1, 7), weights(2, 7), weights(2, 8)
    assert not np.array_equal(one, twin)
    assert np.corrcoef(one, twin)[0, 1] > 0.9 > 0.5 > np.corrcoef(one, stranger)[0, 1]


@pytest.mark.parametrize("architecture", list(Architecture))
def test_the_stored_graph_computes_what_the_model_does(architecture):
    frames = np.random.default_rng(0).integers(256, size=(5, 2, 36, 36), dtype=np.uint8)
    spaces = Spaces((2, 36, 36), Discrete(3), True)
    plan = plan_network(spaces, frames, Settings(network=architecture, hidden_units=16))
    model = FreshActorCritic(spaces, plan, torch.Generator().manual_seed(0))
    logits = model(model.prepare(torch.from_numpy(frames)))[0].detach()
    stored = Network(model.to_graph(), CPU).scores(torch.from_numpy(frames))
    assert (stored - logits).abs().max() < 0.01 * logits.abs().max()


def test_advantages_do_not_cross_the_end_of_an_episode():
    advantages = generalised_advantages(
        torch.tensor([[1.0], [2.0], [4.0]]),
        torch.tensor([[0.0], [1.0], [0.0], [8.0]]),
        torch.tensor([[False], [True], [False]]),
        gamma=0.5,
        gae_lambda=0.5,
    )
    assert advantages.flatten().tolist() == [1.75, 1.0, 8.0]


def test_a_time_limit_is_not_learnt_as_the_end():
    learner = new_learner("Endless", gamma=0.9, learning_rate=0.05, centre_inputs=False)
    for _ in range(30):
        learner.iterate()
    value = learner.model(learner.model.prepare(torch.eye(4)[2:3]))[1]
    assert value.item() == pytest.approx(1 / (1 - 0.9), abs=0.3)


def test_held_actions_count_every_step_and_keep_true_scores():
    learner = new_learner("Endless", action_repeat=5, reward_scale=0.1)
    learner.iterate()
    assert learner.steps == 4 * 32 * 5
    assert {score for _, score in learner.envs.episodes} == {20}


@pytest.mark.parametrize("algorithm", [PPO, A2C, NOISY])
def test_an_update_that_runs_out_of_memory_takes_the_same_step_in_parts(algorithm):
    def short_of_memory(_module, inputs):
        if len(inputs[0]) > 13:
            refused.append(len(inputs[0]))
            raise torch.OutOfMemoryError

    whole, parted, refused = new_learner("Cue", algorithm), new_learner("Cue", algorithm), []
    parted.model.register_forward_pre_hook(short_of_memory)
    for learner in (whole, parted):
        learner.iterate()
    assert len(set(refused)) > 1
    torch.testing.assert_close(parted.kept.state_dict(), whole.kept.state_dict(), atol=1e-4, rtol=0)


def test_a_decaying_rate_ends_at_zero():
    learner, rates = new_learner("Cue", decay=True, learning_rate=0.01), []
    for _ in range(2):
        learner.iterate()
        rates.append(learner.optimiser.param_groups[0]["lr"])
    assert rates == [0.005, 0]


@pytest.mark.parametrize("algorithm", [PPO, A2C, NOISY])
def test_a_checkpoint_restores_weights_optimiser_and_curve(algorithm, tmp_path):
    saved, restored = (new_learner("FrameCue", algorithm, network="small") for _ in range(2))
    while len(saved.optimiser.state) == 0:
        saved.iterate()
    checkpoint = Checkpoint(tmp_path / "c", "a run")
    checkpoint.save(saved)
    checkpoint.restore(restored)
    assert (restored.steps, restored.envs.episodes) == (saved.steps, saved.envs.episodes)
    torch.testing.assert_close(restored.kept.state_dict(), saved.kept.state_dict())
    states = (learner.optimiser.state_dict()["state"] for learner in (restored, saved))
    torch.testing.assert_close(*states, check_stride=True)
    with pytest.raises(FlareError, match="other settings"):
        replace(checkpoint, run="another run").restore(restored)
    with pytest.raises(FlareError, match="does not fit"):
        checkpoint.restore(new_learner("Endless", algorithm))


def test_an_interrupted_run_goes_on_where_it_stopped(tmp_path):
    def interrupt(share, stage):
        if share >= 0.5:
            raise KeyboardInterrupt

    run, checkpoint, shares = quick_run(steps=512), tmp_path / "c", []
    with pytest.raises(KeyboardInterrupt):
        train(run, device=CPU, checkpoint=checkpoint, progress=interrupt)
    trained = train(run, device=CPU, checkpoint=checkpoint, progress=lambda s, _: shares.append(s))
    assert shares == [0.75, 1]
    assert trained.curve[:16] == train(run, device=CPU).curve[:16]


def test_a_checkpoint_is_not_resumed_on_a_policy_with_other_biases(tmp_path):
    graph, run = new_learner("Cue", PPO).to_graph(), quick_run(steps=128)
    bias = graph.layers[0].inputs[2]
    other = replace(graph, tensors=graph.tensors | {bias: graph.tensors[bias] + 1})
    train(run, device=CPU, start=graph, checkpoint=tmp_path / "c")
    with pytest.raises(FlareError, match="other settings"):
        train(run, device=CPU, start=other, checkpoint=tmp_path / "c")


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: quick_run(network="nature"), "needs frames"),
        (lambda: quick_run(learning_rate="-1"), "learning_rate"),
        (lambda: quick_run(speed="1"), "The settings are"),
        (lambda: quick_run("Cue", DQN, clip=0.1), "'clip'"),
        (lambda: quick_run("NanCue"), "not finite"),
        (lambda: quick_run("NanCue", DQN), "not finite"),
        (lambda: replace(quick_run(), preset=Preset.PAPER), "for Atari games"),
        (lambda: Run(resolve_profile("Pong"), 0, 1, preset=Preset.NOISY_PAPER), "not for ppo"),
    ],
)
def test_a_run_that_cannot_work_says_why(run, message):
    with pytest.raises(FlareError, match=message):
        train(run(), device=CPU)
