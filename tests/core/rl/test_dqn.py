from dataclasses import replace

import numpy as np
import pytest
import torch

from flare.actions import Discrete
from flare.core.envs.catalog import resolve_profile
from flare.core.policies.loading import read_policy
from flare.core.policies.native import write_native
from flare.core.policies.network import Network
from flare.core.policies.noisy import SampledMode, draw_noise
from flare.core.rl.replay import Replay
from flare.core.rl.run import Run
from flare.core.rl.settings import Algorithm, Preset
from flare.core.rl.setup import open_run
from flare.core.rl.training_games import Moves
from flare.errors import PolicyFileError, PolicyMismatchError
from flare.policy import Spaces
from tests.core.rl.runs import CPU, linear, quick_run


def new_dqn(run):
    with open_run(run, CPU) as setup:
        return setup.learner()


def test_a_constant_added_to_the_advantages_leaves_q_unchanged():
    model, states = new_dqn(quick_run("Cue", Algorithm.DQN)).model, torch.eye(3)
    network = model.body.network
    before, scores = model(states), network.scores(states)
    with torch.no_grad():
        network.weights[network.graph.layers[-1].inputs[2]] += 5
    torch.testing.assert_close(network.scores(states), scores + 5)
    torch.testing.assert_close(model(states), before)
    assert torch.equal(Network(model.to_graph(), CPU).scores(states).argmax(1), before.argmax(1))


def test_exploration_reaches_every_action_and_follows_its_schedule():
    learner = new_dqn(quick_run("Cue", Algorithm.DQN, exploration=0.1, last_exploration=0.01))
    assert set(learner._choose(np.zeros((100, 3), np.float32))) == {0, 1, 2}
    shares = []
    for learner.envs.steps in (0, 250, 500, 5000, 9999):
        shares.append(learner.exploration())
    assert shares == pytest.approx([1, 0.55, 0.1, 0.01, 0.01])


@pytest.mark.parametrize(
    ("algorithm", "sizes"),
    [
        (Algorithm.DQN, [(32, 4, 8, 8), (64, 32, 4, 4), (32, 64, 3, 3), (256, 1568), (6, 256)]),
        (
            Algorithm.NOISY_DQN,
            [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (512, 3136), (6, 512)],
        ),
    ],
)
def test_the_presets_have_the_papers_networks(algorithm, sizes):
    run = Run(resolve_profile("Pong"), 0, 100, algorithm=algorithm, preset=Preset.PAPER)
    graph = new_dqn(run).to_graph()
    assert [graph.tensors[layer.inputs[1]].shape for layer in graph.layers] == sizes
    expected = [0.5 / 3136**0.5] * 2 + [0.5 / 512**0.5] * 2 if graph.sigmas else []
    assert [float(sigma.mean()) for sigma in graph.sigmas.values()] == pytest.approx(expected)


def fill(replay, frames, *, terminal_at=None, cut_at=None):
    for step in range(len(frames) - 4):
        terminal, restarted = np.array([step == terminal_at]), np.array([step == cut_at])
        moves = Moves(np.ones(1), terminal, restarted, frames[None, step + 1 : step + 5])
        replay.add(frames[None, step : step + 4], np.array([step]), moves)


def test_the_replay_buffer_holds_each_frame_once_and_gives_stacks_back_whole():
    frames = np.random.default_rng(0).integers(256, size=(54, 36, 36), dtype=np.uint8)
    replay = Replay(Spaces((4, 36, 36), Discrete(50), True), 1, capacity=20, gamma=0.5)
    fill(replay, frames)
    held = {id(f) for t in replay._transitions for f in (*t.state, *t.following)}
    assert (len(replay), len(held)) == (20, 24)
    batch = replay.sample(200, np.random.default_rng(0), CPU)
    assert set(batch.actions.tolist()) == set(range(30, 50))
    for state, step, following in zip(batch.states, batch.actions, batch.following, strict=True):
        assert np.array_equal(state, frames[step : step + 4])
        assert np.array_equal(following, frames[step + 1 : step + 5])


def test_lookahead_stops_at_an_ending_and_a_time_limit_still_has_a_future():
    replay = Replay(Spaces((4, 2, 2), Discrete(6), True), 1, capacity=100, gamma=0.5, lookahead=3)
    fill(replay, np.zeros((10, 2, 2), np.uint8), terminal_at=3, cut_at=5)
    assert [t[1:4] for t in replay._transitions] == [
        *[(0, 1.75, 0.125), (1, 1.75, 0), (2, 1.5, 0), (3, 1, 0)],
        *[(4, 1.5, 0.25), (5, 1, 0.5)],
    ]


def test_noise_has_rank_one():
    network = linear(np.zeros((5, 4)), sigma=0.3)
    noise = draw_noise(network, 1, torch.Generator().manual_seed(0))
    weights = network.scores(torch.eye(4), noise) - network.scores(torch.zeros(4, 4), noise)
    assert torch.linalg.matrix_rank(weights / 0.3, atol=1e-5) == 1


def test_sigma_is_learnt():
    learner = new_dqn(quick_run("Cue", Algorithm.NOISY_DQN))
    before = learner.to_graph().sigmas
    learner.iterate()
    assert all(sigma.grad.abs().sum() > 0 for sigma in learner.model.body.sigmas)
    assert all((learner.to_graph().sigmas[name] != before[name]).any() for name in before)
    learner.envs.steps = 500
    assert learner.exploration() == 0


def test_the_mean_mode_repeats_and_the_sampled_mode_varies_after_a_round_trip():
    stored = write_native(linear([[1, 0], [0, 0.9]], sigma=0.5).graph)
    network, states = (
        Network(read_policy(stored, name="n"), CPU),
        np.ones((200, 2), np.float32),
    )
    assert set(network.act(states)) == {0}
    assert 0.3 < SampledMode(network, np.random.default_rng(0)).act(states).mean() < 0.5


def test_a_plain_network_has_no_sampled_mode():
    with pytest.raises(PolicyMismatchError, match="no noisy layers"):
        SampledMode(linear([[1, 0], [0, 1]]), np.random.default_rng(0))


@pytest.mark.parametrize(
    "sigmas", [{"0.weight": np.ones((3, 3))}, {"obs": np.ones(2)}, {"0.bias": np.full(2, np.nan)}]
)
def test_a_file_whose_noise_does_not_fit_is_refused(sigmas):
    graph = replace(linear([[1, 0], [0, 1]]).graph, sigmas=sigmas)
    with pytest.raises(PolicyFileError, match="noise"):
        read_policy(write_native(graph), name="n")
