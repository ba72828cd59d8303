import pytest
from typer.testing import CliRunner

from flare.cli.main import app
from flare.evidence.keys import load_public_key
from flare.evidence.verifier import verify_bundle
from tests.app.harness import ENV, FALLING

pytestmark = pytest.mark.usefixtures("fixed_chance")


def test_demo_finds_the_copy_and_clears_the_stranger(tmp_path):
    words, out = ["demo", "--env", "Acrobot", "--out", str(tmp_path / "out")], tmp_path / "out"
    homes = {name: str(tmp_path / "home") for name in ("HOME", "XDG_CONFIG_HOME", "FLARE_HOME")}
    result = CliRunner().invoke(app, words, env=homes, catch_exceptions=False)
    assert "The copy: match. The stranger: no_match." in result.stdout
    assert "Received case.ruled (upheld). Its signature holds." in result.stdout
    assert "1,960 for the tests, 0 in play" in result.stdout
    assert result.exit_code == 0
    assert {path.name for path in tmp_path.rglob("*")} == {"out", "bundle.json", "service.pub"}
    report = verify_bundle((out / "bundle.json").read_bytes(), load_public_key(out / "service.pub"))
    assert report.established.verdict.finding["verdict"] == "match"


@pytest.mark.slow
def test_demo_fails_when_its_story_does_not_hold(monkeypatch):
    monkeypatch.setattr("flare.cli.service.demo_stage.pruned", lambda *_: FALLING)
    result = CliRunner().invoke(app, ["demo", "--env", ENV], catch_exceptions=False)
    assert "The copy: inconclusive." in result.stderr
    assert result.exit_code == 1
