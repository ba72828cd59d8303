import numpy as np
import pytest
import torch

from flare.core.attacks.foresight import Foresighted
from flare.core.attacks.frame_predictor import FramePredictor
from flare.core.envs.play_check import PlayRecord
from flare.core.experiments.attacks.uap import deepfool, universal_perturbation
from flare.core.fingerprint.flare_trial import run_trial
from flare.core.fingerprint.sets import BOUND, add_masks
from flare.core.rl.states import watch
from tests.core.rl.runs import linear


@pytest.fixture
def states(frame_player):
    return watch(*frame_player, np.random.default_rng(0))[:40]


def thief(network, predict, threshold, suboptimal):
    rng = np.random.default_rng(0)
    return Foresighted(network, predict, threshold=threshold, suboptimal=suboptimal, rng=rng)


def test_a_perfect_predictor_never_alarms(frame_player, states):
    network = frame_player[0]
    assert np.array_equal(thief(network, lambda s, _: s, 0, 1).act(states), network.act(states))


@pytest.mark.parametrize(("suboptimal", "rank"), [(0, 0), (1, 1)])
def test_an_alarm_plays_the_predictions_best_or_second_best(suboptimal, rank, frame_player, states):
    network, masked = frame_player[0], add_masks(states, np.full((36, 36), BOUND, np.int8))
    foreseen = torch.tensor(states).float().roll(1, 0)
    wanted = network.scores(foreseen).argsort(1, descending=True)[:, rank]
    assert (
        thief(network, lambda *_: foreseen, -1, suboptimal).act(masked).tolist() == wanted.tolist()
    )


def test_the_last_action_follows_its_game_when_others_end(frame_player):
    network, given = frame_player[0], []
    before = np.full((3, 2, 36, 36), 80, np.uint8)
    for cue in range(3):
        before[cue, :, 12 * cue : 12 * cue + 12, 8:28] = 200
    player = thief(network, lambda s, actions: given.append(actions.tolist()) or s, 1, 0)
    assert player.act(before).tolist() == [0, 1, 2]
    player.act(before[1:])
    assert given[1] == [1, 2]


def test_the_full_size_predictor_has_the_papers_layers():
    with torch.device("meta"):
        predictor = FramePredictor(6, 1)
        assert predictor(torch.zeros(2, 4, 84, 84), torch.tensor([0, 5])).shape == (2, 4, 84, 84)
    dense = [m.weight.shape for m in predictor.modules() if isinstance(m, torch.nn.Linear)]
    assert dense == [(2048, 1152), (2048, 2048), (2048, 2048), (1152, 2048)]


@pytest.mark.parametrize("window", [1, 5])
def test_a_window_masks_exactly_that_many_states(window, frame_player):
    class Watched:
        def act(self, observations):
            masked.extend(observations[:, 0, 0, 0] != 80)
            return network.act(observations)

    (network, profile), masked = frame_player, []
    masks, rng = np.full((3, 2, 36, 36), BOUND, np.int8), np.random.default_rng(0)
    answers, _ = run_trial(
        PlayRecord(Watched(), profile, 0), network, masks, rng=rng, window=window
    )
    assert sum(masked) == len(answers.units) == 3 * window


def test_deepfool_overshoots_the_nearest_linear_boundary_by_a_fifth():
    network = linear([[0, 0], [3, 4], [0, -1]], bias=[0, -10, -3])
    step = deepfool(network, torch.zeros(2), 0)
    assert step.tolist() == pytest.approx([1.2 * 2 * 0.6, 1.2 * 2 * 0.8], abs=1e-3)


def test_deepfool_gives_up_where_nothing_moves_the_scores():
    assert deepfool(linear([[0, 0], [0, 0]], bias=[1, 0]), torch.zeros(2), 0) is None


def test_a_universal_perturbation_fools_unseen_states_within_the_bound():
    network, rng = linear([[1, 1, 1], [0, 0, 0]], bias=[-300, 0]), np.random.default_rng(0)
    seen, unseen = rng.integers(101, 108, size=(2, 50, 3), dtype=np.uint8)
    mask = universal_perturbation(network, seen, network.act(seen), passes=5, rng=rng)
    assert 0 < np.abs(mask).max() <= BOUND
    assert (network.act(add_masks(unseen, mask)) != network.act(unseen)).mean() >= 0.8
