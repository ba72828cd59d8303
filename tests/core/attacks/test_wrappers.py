from types import SimpleNamespace

import numpy as np
import pytest
import torch

from flare.actions import Discrete
from flare.core.attacks import filters
from flare.core.attacks.impact import impact, measure_baseline
from flare.core.attacks.wrappers import PartlyRandom, Sampled
from flare.core.rl.states import logit_scale
from tests.core.envs.toys import LENGTH

rng = np.random.default_rng


@pytest.mark.parametrize("share", [0, 0.6, 1])
def test_random_actions_agree_as_the_formula_says(share):
    victim = SimpleNamespace(act=lambda seen: np.full(len(seen), 5))
    actions = PartlyRandom(victim, share, Discrete(6), rng(0)).act(np.zeros((20_000, 1)))
    assert (actions == 5).mean() == pytest.approx(1 - share + share / 6, abs=0.015)


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.9), (2, 0.75), (0.01, 1)])
def test_sampling_follows_the_softmax(temperature, share):
    scores = np.tile(np.log([1, 9]), (20_000, 1))
    actions = Sampled(SimpleNamespace(scores=lambda seen: seen), temperature, rng(0)).act(scores)
    assert actions.mean() == pytest.approx(share, abs=0.015)


def test_close_q_values_are_scaled_to_the_confidence_asked_for():
    scale = logit_scale(torch.tensor([[2.0, 2.001]]), confidence=0.5)
    assert scale == pytest.approx(np.log(3) / 0.001, rel=0.01)


def test_rounding_pixels_does_not_wrap_around():
    pixels = np.array([0, 15, 16, 87, 250], dtype=np.uint8)
    assert filters.round_levels(pixels, step=32).tolist() == [0, 0, 32, 96, 255]


def test_each_feature_has_its_own_grid():
    vectors = np.array([[0.7, 13, 0.3]], dtype=np.float32)
    rounded = filters.round_to_grid(vectors, steps=np.array([0.5, 10, 0]))
    assert rounded[0] == pytest.approx([0.5, 10, 0.3])


@pytest.mark.parametrize("channel_axis", [1, 3])
def test_blur_spreads_within_a_frame_only(channel_axis):
    frames = np.zeros((2, 3, 9, 9), dtype=np.uint8)
    frames[0, 1, 4, 4] = 255
    blurred = filters.blur(np.moveaxis(frames, 1, channel_axis), sigma=1)
    blurred = np.moveaxis(blurred, channel_axis, 1)
    assert 0 < blurred[0, 1, 4, 5] == blurred[0, 1, 5, 4] < blurred[0, 1, 4, 4] < 255
    assert blurred.sum() == blurred[0, 1].sum()


def test_snapping_removes_a_mask_and_keeps_what_moves():
    frames = np.full((5, 1, 5, 5), 87, dtype=np.uint8)
    frames[range(5), 0, range(5), 0] = 236
    masked = (frames + rng(0).choice([-12, 12], frames.shape)).astype(np.uint8)
    snapped = filters.snap(masked, background=filters.background_of(frames), tolerance=12)
    assert np.array_equal(snapped, np.where(frames == 87, frames, masked))


@pytest.mark.parametrize(
    ("returns", "lost"), [((21, 0, -21), 0.5), ((10, 14, -10), -0.2), ((3, 1, 3), None)]
)
def test_impact_is_the_share_of_achievable_return_lost(returns, lost):
    assert impact(*returns) == lost


def test_the_baseline_spans_best_play_to_worst(vector_player):
    baseline = measure_baseline(*vector_player, seed=0, episodes=3)
    assert (baseline.original, baseline.worst) == (LENGTH, 0)
    assert baseline.impact(baseline.mean_return(vector_player[0])) == 0
