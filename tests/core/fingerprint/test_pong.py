"""Both methods on real agents: the shipped Pong pool."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from flare.actions import Discrete
from flare.core.attacks.catalog import apply_attacks
from flare.core.envs.catalog import resolve_profile
from flare.core.envs.play_check import PlayRecord
from flare.core.envs.task import open_task
from flare.core.fingerprint import verification
from flare.core.fingerprint.claim import claim_from_seed
from flare.core.fingerprint.flare_masks import FlareSettings
from flare.core.fingerprint.generation import make_set
from flare.core.fingerprint.queries import QuerySet
from flare.core.fingerprint.sets import FingerprintSet
from flare.core.fingerprint.suspects import Suspect
from flare.core.fingerprint.verification import verify
from flare.core.pool.agents import Pool, shipped_pool
from flare.errors import FingerprintError, PoolError
from flare.formats.results import Method, Verdict
from flare.policy import RandomPolicy
from flare.rules.registry import decide

PONG = resolve_profile("Pong")
TASK = open_task(PONG)


class Spy:
    def __init__(self, policy):
        self.policy, self.seen = policy, []

    def act(self, observations):
        self.seen.extend(observations.copy())
        return self.policy.act(observations)


@pytest.fixture(scope="module")
def pool():
    return shipped_pool(PONG, torch.device("cpu"))


@pytest.fixture(scope="module")
def claim(pool):
    return claim_from_seed(pool.controls[0].network, TASK, pool, method=Method.KEYED, seed=0)


def ask(suspect, claim, nonce=0):
    return verification.ask(claim, Suspect(suspect), nonce=nonce)


def test_keyed_masks_are_whole_bounded_and_balanced(claim):
    masks, targets = claim.fingerprints.masks, claim.fingerprints.targets
    assert (masks.dtype, masks.shape, np.abs(masks).max()) == (np.int8, (36, 1, 84, 84), 12)
    assert np.bincount(targets).tolist() == [6] * 6


@pytest.mark.slow
def test_the_key_and_generation_decide_the_set(claim, pool):
    def again(**change):
        options = {"key": claim.fingerprints.key, **change}
        return make_set(claim.owner, TASK, pool, method=Method.KEYED, **options)

    assert again().to_bytes() == claim.fingerprints.to_bytes()
    assert (again(generation=1).targets != claim.fingerprints.targets).mean() > 0.5


@pytest.mark.parametrize(
    "attacks",
    ["permute", "prune:0.3 int8", "snap", "fire:hold", "fire:flip round", "sample random"],
)
def test_copies_match(attacks, claim, pool):
    copy = apply_attacks(attacks.split(), claim.owner, PONG, seed=0).policy
    assert decide(ask(copy, claim)).verdict is Verdict.MATCH


def test_a_stranger_is_cleared_and_is_not_its_own_control(claim, pool):
    stranger = pool.controls[1]
    finding = verify(claim, Suspect.of(stranger.network), nonce=0).finding
    assert (finding.verdict, finding.play.can_play) == (Verdict.NO_MATCH, True)
    assert finding.controls == tuple(control.digest for control in pool.controls[2:])


def test_a_random_player_is_neither_accused_nor_cleared(claim, pool):
    transcript = ask(RandomPolicy(Discrete(6), np.random.default_rng(0)), claim)
    assert "so random" in decide(transcript).reason


def test_invalid_actions_are_failures(claim, pool):
    transcript = ask(RandomPolicy(Discrete(600), np.random.default_rng(0)), claim)
    assert decide(transcript).verdict is Verdict.INCONCLUSIVE


def test_queries_are_real_frames_in_mixed_order_and_follow_the_nonce(claim, pool):
    clean = {state.tobytes() for state in claim.queries.states}
    spies = [Spy(claim.owner) for _ in range(3)]
    for spy, nonce in zip(spies, (1, 1, 2), strict=True):
        ask(spy, claim, nonce)
    first, same, other = ([query.tobytes() for query in spy.seen] for spy in spies)
    assert first == same
    assert set(first) != set(other)
    assert spies[0].seen[0].dtype == np.uint8
    masked = np.array([query not in clean for query in first]).reshape(10, -1).mean(1)
    assert np.abs(masked - 0.31).max() < 0.15


def test_a_stored_claim_gives_the_same_finding_and_new_controls_are_asked(claim, pool):
    queries = QuerySet.from_bytes(claim.queries.to_bytes())
    del queries.answers[pool.controls[-1].digest]
    stored = replace(
        claim,
        fingerprints=FingerprintSet.from_bytes(claim.fingerprints.to_bytes()),
        queries=queries,
    )
    assert ask(claim.owner, stored) == ask(claim.owner, claim)


@pytest.mark.parametrize("kind", [FingerprintSet, QuerySet])
def test_damaged_bytes_are_refused(kind, claim):
    stored = (claim.queries if kind is QuerySet else claim.fingerprints).to_bytes()
    for data in (b"", b"text", stored[: len(stored) // 2]):
        with pytest.raises(FingerprintError, match="damaged"):
            kind.from_bytes(data)


def test_a_set_serves_only_its_own_policy(claim, pool):
    with pytest.raises(FingerprintError, match="another policy"):
        replace(claim, owner=pool.controls[1].network)


def test_secrets_do_not_print(claim, pool):
    shown = f"{claim} {claim.fingerprints} {claim.queries} {ask(claim.owner, claim)}"
    assert len(shown) < 300


@pytest.mark.slow
def test_published_method_repeats_and_reports_both_returns(pool):
    owner, settings = pool.controls[0].network, FlareSettings(masks=2, tries=60, fooling_rate=0.7)
    first, second = (
        claim_from_seed(owner, TASK, pool, method=Method.FLARE, seed=3, flare_settings=settings)
        for _ in range(2)
    )
    assert first.fingerprints.to_bytes() == second.fingerprints.to_bytes()
    assert set(np.unique(first.fingerprints.masks)) <= {-12, 0, 12}
    record = PlayRecord(owner, PONG, 0, count=2)
    transcript, finding = verify(first, Suspect(owner, played=record), nonce=0)
    assert np.bincount(transcript.answers["mask"].units).tolist() == [40, 40]
    assert (finding.verdict, finding.mask_agreements) == (Verdict.MATCH, (1, 1))
    assert 10 < finding.votes.masked_return < finding.votes.clean_return


def test_published_method_says_how_to_get_references(pool):
    with pytest.raises(PoolError, match="flare pool train --env Pong --count 4 --role reference"):
        make_set(pool.controls[0].network, TASK, Pool(PONG, ()), method=Method.FLARE, key=bytes(32))
