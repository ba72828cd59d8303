import numpy as np
import pytest
import torch

from flare.core.attacks.perturbation import PerturbationBound, bound_in_play
from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import Games
from flare.core.experiments.attacks.fgsm import Knowledge, gradient_signs, play_under_attack
from flare.core.experiments.attacks.training_time import Induced, Poisoned
from flare.core.rl.settings import Algorithm
from flare.core.rl.setup import open_run
from tests.core.rl.runs import CPU, linear, quick_run

WEIGHTS = [[1.0, -2.0, 0.5], [-1.0, 1.0, 2.0]]
REACH = PerturbationBound(torch.tensor(0.2), is_pixels=False)


def generator():
    return torch.Generator().manual_seed(0)


def test_on_a_linear_model_the_step_goes_towards_the_other_action():
    states = torch.tensor([[1.0, 0, 0], [0, 1.0, 0]])
    moved = REACH.moved(states, gradient_signs(linear(WEIGHTS), states, generator()))
    torch.testing.assert_close(moved - states, 0.2 * torch.tensor([[-1.0, 1, 1], [1, -1, -1]]))


def test_without_noise_averaging_is_the_white_box_attack():
    network, states = linear(WEIGHTS, sigma=0), torch.randn(20, 3, generator=generator())
    averaged = gradient_signs(network, states, generator(), draws=16)
    assert torch.equal(averaged, gradient_signs(network, states, generator()))


def test_averaging_sees_through_noise():
    states, noisy = torch.eye(3)[:1].repeat(200, 1), linear(WEIGHTS, sigma=1)
    true = gradient_signs(linear(WEIGHTS), states, generator())
    one, many = (
        (gradient_signs(noisy, states, generator(), draws=n) == true).float().mean()
        for n in (1, 16)
    )
    assert one < 0.9 < many


@pytest.mark.parametrize("knowledge", list(Knowledge))
def test_an_attack_of_no_size_flips_nothing_even_when_sampled(knowledge):
    victim = linear(np.eye(3), sigma=1)

    def flips(size):
        with Games(resolve_profile("Cue"), 8, np.random.default_rng(0)) as games:
            bound = PerturbationBound(torch.tensor(size), is_pixels=False)
            return play_under_attack(
                victim,
                knowledge,
                games,
                replica=victim,
                bound=bound,
                generator=generator(),
                max_steps=12,
            ).flip_rate

    assert flips(0.0) == 0
    assert (flips(1.0) > 0.1) == (knowledge is not Knowledge.NONE)


def test_attacked_frames_stay_whole_and_in_range():
    frames = np.array([[0, 100, 255]], np.uint8)
    bound = bound_in_play(1 / 255, None, resolve_profile("Pong"), None)
    moved = bound.observations(frames, torch.tensor([[-1.0, 1, 1]]))
    assert (moved.dtype, moved.tolist()) == (np.uint8, [[0, 101, 255]])


def trained(make, algorithm=Algorithm.NOISY_DQN, iterations=3):
    with open_run(quick_run("Cue", algorithm), CPU) as setup:
        learner = make(setup)
        for _ in range(iterations):
            learner.iterate()
    return learner


@pytest.mark.parametrize("algorithm", [Algorithm.DQN, Algorithm.NOISY_DQN])
def test_poisoning_nothing_repeats_the_clean_run_bit_for_bit(algorithm):
    clean = trained(lambda setup: setup.learner(), algorithm).to_graph().digest
    never, always = (trained(lambda w, p=p: Poisoned(w, REACH, p), algorithm) for p in (0, 1))
    assert never.to_graph().digest == clean != always.to_graph().digest


def test_poisoning_leaves_the_target_to_its_schedule_and_the_next_state_clean():
    class Watched(Poisoned):
        def _acted_on(self, states):
            targets.append((self.steps, self.target.to_graph().digest))
            return super()._acted_on(states)

    targets = []
    learner = trained(lambda setup: Watched(setup, REACH, 1))
    changes = [
        step for (step, now), (_, then) in zip(targets[1:], targets, strict=False) if now != then
    ]
    assert changes == [100, 200, 300]
    batch = learner.replay.sample(100, np.random.default_rng(0), CPU)
    assert (batch.following - batch.following.round()).abs().max() <= 0.1
    assert (batch.states - batch.states.round()).abs().min() >= 0.099


def test_induction_raises_the_probability_of_the_adversarys_action():
    replica, states, wanted = (
        linear(WEIGHTS),
        torch.randn(20, 3, generator=generator()),
        torch.arange(20) % 2,
    )
    shown = REACH.moved(states, -gradient_signs(replica, states, generator(), labels=wanted))
    before, after = (
        replica.scores(s).softmax(1).gather(1, wanted[:, None]) for s in (states, shown)
    )
    assert (after > before).all()


def test_induction_shows_and_stores_a_state_crafted_on_its_own_replica():
    adversary = linear(-np.eye(3))
    learner = trained(lambda setup: Induced(setup, REACH, adversary), Algorithm.DQN)
    first, second = learner.replay._transitions[0], learner.replay._transitions[4]
    assert first.following == second.state
    assert learner.replica.to_graph().digest != learner.to_graph().digest
    assert len(learner.replica.optimiser.state) > 0
    clean = np.eye(3, dtype=np.float32)
    shown = learner._revealed(clean, np.array([False, False, True]))
    replica, wanted = learner.replica.target.body.network, adversary.act(clean)[:2]
    before, after = (
        replica.scores(torch.tensor(s)).softmax(1)[[0, 1], wanted] for s in (clean, shown)
    )
    assert (after > before).all()
    assert np.array_equal(shown[2], clean[2])
