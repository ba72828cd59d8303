import numpy as np
import pytest

from flare.core.envs.catalog import resolve_profile
from flare.formats.results import Verdict
from flare.rules.keyed_1.boundary import PROBE_QUERIES, make_probes
from flare.rules.registry import decide
from flare.rules.transcript import Answers, Transcript
from tests.rules.test_rule import PLAYS

STATES = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)


class Plane:
    """Acts on the sign of a weighted sum, tilted by `angle` from the first axis."""

    def __init__(self, angle):
        self.normal = np.array([np.cos(angle), np.sin(angle), 0, 0])

    def act(self, observations):
        return (observations @ self.normal > 0).astype(np.int64)


def judged(owner, suspect, controls):
    probes = make_probes(owner, STATES, count=400, rng=np.random.default_rng(0))
    queries = probes.reshape(-1, 4)
    own, theirs, *others = (agent.act(queries).tolist() for agent in (owner, suspect, *controls))
    units = (np.arange(len(queries)) // PROBE_QUERIES).tolist()
    return decide(
        Transcript(
            rule="keyed/1",
            profile=resolve_profile("CartPole"),
            actions=2,
            controls=["digest"] * len(controls),
            answers={"boundary": Answers(units=units, owner=own, suspect=theirs, controls=others)},
            play=PLAYS,
        )
    )


FAR, NEAR, SAME = ([Plane(a * k) for k in (1, -1, 1.5, -1.5)] for a in (0.8, 0.2, 0.002))


@pytest.mark.parametrize(
    ("angle", "controls", "verdict", "words"),
    [
        (0.02, FAR, Verdict.MATCH, "within 4.0%"),
        (0.9, FAR, Verdict.NO_MATCH, "within the range"),
        (0.07, NEAR, Verdict.INCONCLUSIVE, "too little to accuse"),
        (0.002, NEAR, Verdict.MATCH, "within 1.2%"),
        (0.22, NEAR, Verdict.INCONCLUSIVE, "so alike"),
        (0.002, SAME, Verdict.INCONCLUSIVE, "no room"),
        (0, [], Verdict.MATCH, "same varied answers"),
    ],
)
def test_the_controls_decide_how_close_is_close(angle, controls, verdict, words):
    finding = judged(Plane(0), Plane(angle), controls)
    assert (finding.verdict, words in finding.reason) == (verdict, True), finding.reason
    assert (finding.clean, finding.mask, finding.errors.chance_under_key) == (None, None, None)


def test_an_owner_without_a_boundary_accuses_nobody():
    constant = Plane(0)
    constant.normal *= 0
    finding = judged(constant, constant, FAR)
    assert (finding.verdict, finding.boundary.queries) == (Verdict.INCONCLUSIVE, 0)
