import pytest

from flare.formats.results import ErrorFigures, Finding
from flare.rules.replay import differences

FINDING = Finding(
    verdict="match",
    reason="Because.",
    method="keyed",
    rule="keyed/1",
    calibrated=True,
    mask_agreements=(0.5, 1.0),
    errors=ErrorFigures(
        chance_under_key=1e-12, rank_among_controls=None, measured_false_matches=None
    ),
)


@pytest.mark.parametrize(
    ("changes", "places"),
    [
        ({"mask_agreements": [0.500001, 1]}, []),
        ({"reason": "In other words."}, []),
        ({"errors": {"chance_under_key": 1.01e-12, "measured_false_matches": {}}}, []),
        ({"mask_agreements": [0.501, 1]}, ["mask_agreements[0]"]),
        ({"mask_agreements": [0.5]}, ["mask_agreements"]),
        ({"errors": {"chance_under_key": 1e-30}}, ["errors.chance_under_key"]),
        ({"verdict": "no_match", "calibrated": False}, ["calibrated", "verdict"]),
    ],
)
def test_only_rounding_and_wording_may_differ(changes, places):
    found = differences(FINDING.model_dump(mode="json") | changes, FINDING)
    assert [sentence.split()[0] for sentence in found] == places
