"""The decision, on made-up figures."""

from dataclasses import replace

import pytest

from flare.formats.results import Verdict, WeightsStanding
from flare.rules.keyed_2.weights import judge_weights
from flare.rules.registry import decide
from flare.rules.transcript import Repeats
from flare.rules.weight_figures import LayerFigures, WeightsFigures
from tests.rules.test_rule import LOSES, ROWS, keyed

STRANGER = LayerFigures(
    owner_layer=1,
    suspect_layer=1,
    units=64,
    origin=0.02,
    learned=0.01,
    likeness=0.3,
    stretch=0.02,
    spread=0.2,
    growth=2.0,
    change=2.0,
    distance=1.3,
    acting=1.0,
    placed=0.0,
    is_normalised=False,
    is_last=True,
)
TWIN = replace(STRANGER, origin=0.5, learned=0.08, likeness=0.9, distance=0.5)
TUNED = replace(TWIN, origin=0.9, learned=0.6, stretch=0.7)


def weights(*pairs):
    return WeightsFigures(2, pairs)


def frames(clean, mask, **fields):
    return keyed(clean, mask, **fields).model_copy(update={"rule": "keyed/2"})


@pytest.mark.parametrize(
    ("figures", "standing"),
    [
        (weights(STRANGER), WeightsStanding.UNRELATED),
        (weights(STRANGER, TWIN), WeightsStanding.SAME_ORIGIN),
        (weights(TWIN, TUNED), WeightsStanding.DERIVED),
        (weights(replace(TUNED, acting=0.1)), WeightsStanding.SAME_ORIGIN),
        (weights(replace(TUNED, growth=0.01, spread=1)), WeightsStanding.SAME_ORIGIN),
        (weights(replace(TUNED, is_last=False), STRANGER), WeightsStanding.SAME_ORIGIN),
        (weights(replace(TWIN, distance=0, growth=0, spread=1)), WeightsStanding.SAME_ORIGIN),
        (weights(replace(STRANGER, placed=0.9)), WeightsStanding.SAME_ORIGIN),
        (weights(replace(TUNED, spread=1.2)), WeightsStanding.DERIVED),
        (weights(replace(TUNED, spread=1.2, is_normalised=True)), WeightsStanding.SAME_ORIGIN),
        (
            weights(replace(TUNED, spread=1.2, growth=1.05, learned=0.8)),
            WeightsStanding.SAME_ORIGIN,
        ),
        (WeightsFigures(0, ()), WeightsStanding.NOT_COMPARABLE),
    ],
)
def test_weights_accuse_only_for_what_was_learned_and_acts(figures, standing):
    assert judge_weights(figures).standing is standing


@pytest.mark.parametrize("name", ROWS)
def test_black_box_verdicts_on_images_are_those_of_the_first_rule(name):
    transcript, verdict, _ = ROWS[name]
    assert decide(transcript.model_copy(update={"rule": "keyed/2"})).verdict is verdict


@pytest.mark.parametrize(
    ("transcript", "verdict", "words"),
    [
        (frames(0, 0, weights=weights(TUNED)), Verdict.MATCH, "learned in training"),
        (frames(0, 0, weights=weights(TWIN)), Verdict.INCONCLUSIVE, "same random seed"),
        (frames(0.8, 0, weights=weights(STRANGER)), Verdict.MATCH, "equally good"),
        (frames(0, 0, weights=weights(STRANGER)), Verdict.NO_MATCH, "shares nothing"),
        (frames(0, 0, weights=weights(STRANGER), controls=()), Verdict.NO_MATCH, "no more like"),
        (frames(0, 0, controls=()), Verdict.INCONCLUSIVE, "too few independent"),
        (frames(0, 0, weights=weights(STRANGER), play=LOSES), Verdict.INCONCLUSIVE, "cannot play"),
        (frames(0, 0, doubt="It is misread."), Verdict.INCONCLUSIVE, "It is misread."),
    ],
)
def test_any_test_can_accuse_and_all_must_clear(transcript, verdict, words):
    finding = decide(transcript)
    assert (finding.verdict, words in finding.reason) == (verdict, True), finding.reason


USUAL = [n % 6 for n in range(60)]
OTHER = [n // 10 for n in range(60)]
NOISY = [[(a + (n % 5 == k)) % 6 for n, a in enumerate(USUAL)] for k in range(3)]


@pytest.mark.parametrize(
    ("name", "rows", "verdict"),
    [
        ("tests", (USUAL, USUAL, USUAL, OTHER), Verdict.NO_MATCH),
        ("tests", (*NOISY, OTHER), Verdict.NO_MATCH),
        ("tests", (NOISY[0], USUAL, USUAL, OTHER), Verdict.INCONCLUSIVE),
        ("moves", (USUAL, USUAL, USUAL, USUAL), Verdict.INCONCLUSIVE),
    ],
)
def test_repeated_answers_may_differ_only_as_noise_does(name, rows, verdict):
    repeats = Repeats(**dict(zip(("earlier", "first", "second", "owner"), rows, strict=True)))
    assert decide(frames(0, 0, repeats={name: repeats})).verdict is verdict
