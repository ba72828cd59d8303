import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flare.rules.scores import chance_under_key, hit_share, information_share, upper_rate

GAMES = np.arange(840) % 12


def draws(actions, seed):
    return np.random.default_rng(seed).integers(actions, size=len(GAMES))


@given(st.permutations(range(6)))
def test_renaming_actions_keeps_all_the_information(renaming):
    owner = draws(6, 0)
    assert information_share(owner, np.array(renaming)[owner], GAMES) == (1, 1, 1)


def test_merging_pairs_of_actions_keeps_the_expected_share():
    owner = draws(6, 0)
    share = information_share(owner, owner // 2, GAMES)
    assert share.value == pytest.approx(np.log(3) / np.log(6), abs=0.01)


def test_many_actions_do_not_make_strangers_look_alike():
    shares = [information_share(draws(18, s), draws(18, s + 50), GAMES).value for s in range(20)]
    assert np.mean(shares) < 0.01


@pytest.mark.parametrize("constant_owner", [True, False])
def test_a_constant_player_shares_nothing(constant_owner):
    pair = (np.zeros_like(GAMES), draws(6, 0))
    assert information_share(*(pair if constant_owner else pair[::-1]), GAMES).high == 0


def test_bounds_count_units_and_not_queries():
    hits = np.repeat([True, False] * 5, 100)
    by_mask, by_query = hit_share(hits, np.arange(1000) // 100), hit_share(hits, np.arange(1000))
    assert by_mask.low == pytest.approx(0.5 - 2.821 / 6, abs=1e-3)
    assert by_query.low > 0.46


@given(st.lists(st.integers(0, 2), min_size=6, max_size=6))
def test_chance_under_the_key_bounds_the_exact_chance(answers):
    keys = np.array(list(itertools.permutations([0, 0, 1, 1, 2, 2])))
    scores = (keys == answers).mean(1)
    for score in np.unique(scores):
        assert (scores >= score).mean() <= chance_under_key(score, masks=6, actions=3)


def test_chance_under_the_key_is_tiny_for_a_full_score():
    assert chance_under_key(1.0, masks=36, actions=6) == pytest.approx(6.0**-18)


def test_clopper_pearson():
    assert upper_rate(0, 200) == pytest.approx(1 - 0.05 ** (1 / 200))
    assert upper_rate(5, 64) == pytest.approx(0.157, abs=1e-3)
    assert upper_rate(0, 0) == upper_rate(3, 3) == 1
