"""The verdict's table, row by row, on made-up answers."""

import numpy as np
import pytest

from flare.actions import NO_ANSWER
from flare.core.envs.catalog import resolve_profile
from flare.formats.results import PlayCheck, Verdict
from flare.rules.registry import decide, looks_unrelated
from flare.rules.transcript import Answers, Transcript

PLAYS = PlayCheck(mean_return=20, random_return=-20, needed_return=-19, episodes=3, can_play=True)
LOSES = PLAYS.model_copy(update={"mean_return": -21, "can_play": False})
TARGETS = np.arange(36) % 6
SWAP = np.array([1, 0, 4, 5, 2, 3])


def echo(actions, share, rng):
    """Repeats `actions` on that share of queries, and is unrelated on the rest."""
    return np.where(rng.random(len(actions)) < share, actions, rng.integers(6, size=len(actions)))


def keyed(clean, mask, *, controls=(0,) * 5, change=lambda a: a, owner=None, **fields):
    rng = np.random.default_rng(1)
    owner = rng.integers(6, size=800) if owner is None else owner
    masks = np.arange(360) % 36

    def answers(units, own, share, others):
        return Answers(
            units=units.tolist(),
            owner=own.tolist(),
            suspect=change(echo(own, share, rng)).tolist(),
            controls=[echo(own, other, rng).tolist() for other in others],
        )

    return Transcript(
        rule="keyed/1",
        profile=resolve_profile("Pong"),
        actions=6,
        wanted_masks=36,
        targets=TARGETS.tolist(),
        controls=[f"digest {number}" for number in range(len(controls))],
        answers={
            "clean": answers(np.arange(len(owner)) % 12, owner, clean, controls),
            "mask": answers(masks, TARGETS[masks], mask, [0] * len(controls)),
        },
        **{"play": PLAYS, **fields},
    )


def fail(share):
    return lambda answers: np.where(
        np.arange(len(answers)) < share * len(answers), NO_ANSWER, answers
    )


ROWS = {
    "a filtered copy": (keyed(0.8, 0), Verdict.MATCH, "far above"),
    "a tuned copy": (keyed(0.47, 0.9), Verdict.MATCH, "follows the owner's secret masks"),
    "a tuned copy, renamed": (keyed(0.47, 0.9, change=SWAP.take), Verdict.MATCH, "secret masks"),
    "the same, without masks": (keyed(0.47, 0), Verdict.INCONCLUSIVE, "too little to accuse"),
    "masks alone": (keyed(0, 1), Verdict.INCONCLUSIVE, "same initial weights"),
    "a stranger": (keyed(0.1, 0.05), Verdict.NO_MATCH, "within the range of strangers"),
    "a stranger that loses": (keyed(0, 0, play=LOSES), Verdict.INCONCLUSIVE, "cannot play Pong"),
    "an unplayed stranger": (keyed(0, 0, play=None), Verdict.INCONCLUSIVE, "not checked"),
    "a copy that loses": (keyed(0.9, 0.9, play=LOSES), Verdict.MATCH, "far above"),
    "erratic answers": (keyed(0, 0, settled=0.3), Verdict.INCONCLUSIVE, "so randomly"),
    "a constant bot": (keyed(0, 0, change=np.zeros_like, play=LOSES), Verdict.INCONCLUSIVE, "play"),
    "one control": (keyed(0.9, 0.9, controls=[0]), Verdict.INCONCLUSIVE, "so 3 more"),
    "no control": (keyed(0, 0, controls=[]), Verdict.INCONCLUSIVE, "--env Pong --count 4"),
    "no control, same answers": (keyed(1, 1, controls=[]), Verdict.MATCH, "same varied answers"),
    "no control, same clean answers": (keyed(1, 0, controls=[]), Verdict.INCONCLUSIVE, "controls"),
    "alike controls": (keyed(0.6, 0, controls=[0.55] * 5), Verdict.INCONCLUSIVE, "so alike"),
    "no room": (keyed(0.95, 0.9, controls=[0, 0, 0, 0.9]), Verdict.INCONCLUSIVE, "no room"),
    "a constant owner": (keyed(1, 1, owner=np.zeros(800, int)), Verdict.INCONCLUSIVE, "one action"),
    "few states": (keyed(1, 1, owner=np.arange(60) % 6), Verdict.INCONCLUSIVE, "too few"),
    "a few failures": (keyed(1, 1, change=fail(0.05)), Verdict.MATCH, "explain 100%"),
    "many failures": (keyed(0, 0, change=fail(0.3)), Verdict.INCONCLUSIVE, "no valid action"),
    "only failures": (keyed(0, 0, change=fail(1)), Verdict.INCONCLUSIVE, "1160 of 1160"),
}


@pytest.mark.parametrize(("transcript", "verdict", "words"), ROWS.values(), ids=ROWS)
def test_keyed_rule(transcript, verdict, words):
    finding = decide(transcript)
    assert (finding.verdict, words in finding.reason) == (verdict, True), finding.reason
    assert decide(Transcript.from_bytes(transcript.to_bytes())) == finding


@pytest.mark.parametrize("clean", np.linspace(0, 0.35, 8))
def test_a_mask_score_never_matches_a_suspect_with_a_strangers_clean_score(clean):
    finding = decide(keyed(clean, 1))
    assert finding.clean.low <= finding.clean.stranger_limit
    assert finding.verdict is Verdict.INCONCLUSIVE


def test_only_a_suspect_that_would_be_cleared_needs_the_play_check():
    assert [looks_unrelated(keyed(c, m, play=None)) for c, m in ((0, 0), (0, 1), (1, 1))] == [
        True,
        False,
        False,
    ]


def test_error_figures():
    errors = decide(keyed(1, 1)).errors
    assert errors.chance_under_key < 1e-12
    assert (errors.rank_among_controls.position, errors.rank_among_controls.controls) == (1, 5)
    assert errors.rank_among_controls.probability == pytest.approx(1 / 6, abs=1e-6)
    assert errors.measured_false_matches.pairs >= 200
    assert decide(keyed(0, 0, controls=[0.3] * 5)).errors.rank_among_controls.position == 6


def voted(agreements, play=PLAYS):
    suspect = [int(step >= round(40 * share)) for share in agreements for step in range(40)]
    units = np.arange(len(suspect)) // 40
    masked = Answers(units=units.tolist(), owner=[0] * len(suspect), suspect=suspect)
    return decide(
        Transcript(
            rule="flare/1",
            profile=resolve_profile("Pong"),
            actions=6,
            wanted_masks=10,
            answers={"mask": masked},
            play=play,
        )
    )


@pytest.mark.parametrize(
    ("agreements", "play", "verdict", "words"),
    [
        ([0.5] * 6 + [0] * 4, PLAYS, Verdict.MATCH, "6 of 10"),
        ([1] * 5 + [0.475] * 5, PLAYS, Verdict.NO_MATCH, "5 of 10"),
        ([0] * 10, LOSES, Verdict.INCONCLUSIVE, "cannot play"),
        ([1, 1, 1, 0], PLAYS, Verdict.MATCH, "only 4 could vote"),
        ([1, 1, 0], PLAYS, Verdict.INCONCLUSIVE, "too few to accuse"),
        ([1], PLAYS, Verdict.INCONCLUSIVE, "too few to accuse"),
        ([], PLAYS, Verdict.INCONCLUSIVE, "none could vote"),
    ],
)
def test_published_vote(agreements, play, verdict, words):
    finding = voted(agreements, play)
    assert (finding.verdict, finding.mask_agreements) == (verdict, tuple(agreements))
    assert words in finding.reason
    assert "not calibrated" in finding.reason
    assert not finding.calibrated
