"""Evidence that a release issued verifies and replays in every later one."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from flare.cli.main import app

V1 = Path(__file__).parent / "v1" / "evidence"


def evidence(*words, key):
    result = CliRunner().invoke(
        app, ["evidence", *map(str, words), "--key", str(key), "--json"], catch_exceptions=False
    )
    answer = json.loads(result.stdout)
    assert (result.exit_code, answer["ok"]) == (0, True), answer
    return answer


@pytest.mark.parametrize(
    ("name", "rule", "verdict"),
    [
        ("cartpole-keyed-copy", "keyed/1", "match"),
        ("cartpole-keyed-stranger", "keyed/1", "inconclusive"),
        ("pong-keyed-copy", "keyed/1", "match"),
        ("pong-keyed-stranger", "keyed/1", "no_match"),
        ("pong-flare-copy", "flare/1", "match"),
    ],
)
def test_a_bundle_verifies_and_replays_under_its_own_rule(name, rule, verdict):
    bundle, transcript, key = (
        V1 / name / file for file in ("bundle.json", "transcript.json", "service.pub")
    )
    evidence("verify", bundle, key=key)
    finding = evidence("replay", bundle, transcript, key=key)["finding"]
    assert (finding["rule"], finding["verdict"]) == (rule, verdict)


def test_a_ruling_holds():
    folder = V1 / "cartpole-keyed-copy"
    ruling = evidence("ruling", folder / "ruling.json", key=folder / "service.pub")["ruling"]
    assert ruling["outcome"] == "upheld"


@pytest.mark.parametrize("game", ["pong", "lunarlander"])
def test_the_shared_evidence_holds(game, shared):
    folder, key = shared / "released" / game, shared / "released" / "service.pub"
    for name in ("copy", "stranger", "case"):
        evidence("verify", folder / f"{name}.bundle.json", key=key)
    evidence("replay", folder / "case.bundle.json", folder / "case.transcript.json", key=key)
    evidence("ruling", folder / "ruling.json", key=key)
