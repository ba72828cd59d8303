from dataclasses import replace

import numpy as np
import pytest
import torch

from core.envs.games import Games
from core.envs.profile import resolve_profile
from core.errors import FlareError
from core.policies.network import Network
from core.policies.policy import Spaces
from core.rl.actor_critic import FreshActorCritic
from core.rl.checkpoint import restore_checkpoint, save_checkpoint
from core.rl.ppo import Ppo, generalised_advantages
from core.rl.settings import Architecture, ppo_settings
from core.rl.training import Run, train
from tests.core.envs.toys import LENGTH

CPU = torch.device("cpu")
QUICK = {"envs": 4, "rollout_steps": 32, "minibatch": 64, "hidden_units": 16, "reward_scale": 1}


def quick_run(env="Cue", *, steps=256, stop_at=None, **overrides):
    return Run(resolve_profile(env), 1, steps, stop_at, overrides=QUICK | overrides)


def new_learner(env, **overrides):
    profile = resolve_profile(env)
    games = Games(profile, 4, np.random.default_rng(0))
    generator = torch.Generator().manual_seed(0)
    model = FreshActorCritic(
        games.spaces,
        games.observations,
        architecture=Architecture.MLP,
        hidden_units=8,
        generator=generator,
    )
    settings = ppo_settings(profile, QUICK | overrides)
    return Ppo(model, games, settings, generator=generator, device=CPU)


@pytest.mark.parametrize(
    ("env", "network", "best"),
    [("Cue", "mlp", LENGTH), ("LateCue", "mlp", LENGTH - 1), ("FrameCue", "small", LENGTH)],
)
def test_ppo_learns_a_toy_and_stops_there(env, network, best):
    run = quick_run(env, steps=20_000, stop_at=best, network=network, gamma=0.5, learning_rate=3e-3)
    trained = train(run, device=CPU)
    assert trained.mean_return == trained.graph.origin.mean_return == best
    assert trained.graph.origin.steps < run.steps


@pytest.mark.parametrize(("env", "network"), [("Cue", "mlp"), ("FrameCue", "small")])
def test_one_seed_twice_gives_equal_weights(env, network):
    run = quick_run(env, network=network)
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
    model = FreshActorCritic(
        Spaces((2, 36, 36), 3, True),
        frames,
        architecture=architecture,
        hidden_units=16,
        generator=torch.Generator().manual_seed(0),
    )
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
    learner = new_learner("Endless", gamma=0.9, learning_rate=0.05)
    for _ in range(30):
        learner.iterate()
    value = learner.model(learner.model.prepare(torch.eye(4)[2:3]))[1]
    assert value.item() == pytest.approx(1 / (1 - 0.9), abs=0.3)


def test_held_actions_count_every_step_and_keep_true_scores():
    learner = new_learner("Endless", action_repeat=5, reward_scale=0.1)
    learner.iterate()
    assert learner.steps == 4 * 32 * 5
    assert {score for _, score in learner.episodes} == {20}


def test_a_checkpoint_restores_weights_optimiser_and_curve(tmp_path):
    saved, restored = new_learner("Cue"), new_learner("Cue")
    saved.iterate()
    save_checkpoint(tmp_path / "c", saved, run="a run")
    restore_checkpoint(tmp_path / "c", restored, run="a run")
    assert (restored.steps, restored.episodes) == (saved.steps, saved.episodes)
    torch.testing.assert_close(restored.model.state_dict(), saved.model.state_dict())
    torch.testing.assert_close(*(x.optimiser.state_dict()["state"] for x in (restored, saved)))
    with pytest.raises(FlareError, match="other settings"):
        restore_checkpoint(tmp_path / "c", restored, run="another run")
    with pytest.raises(FlareError, match="does not fit"):
        restore_checkpoint(tmp_path / "c", new_learner("Endless"), run="a run")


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


@pytest.mark.parametrize(
    ("env", "overrides", "message"),
    [
        ("Cue", {"network": "nature"}, "needs frames"),
        ("Cue", {"learning_rate": "-1"}, "learning_rate"),
        ("Cue", {"speed": "1"}, "The settings are"),
        ("NanCue", {}, "not finite"),
    ],
)
def test_a_run_that_cannot_work_says_why(env, overrides, message):
    with pytest.raises(FlareError, match=message):
        train(quick_run(env, **overrides), device=CPU)
