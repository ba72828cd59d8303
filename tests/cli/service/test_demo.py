import pytest
from typer.testing import CliRunner

from flare.cli.main import app
from tests.app.harness import ENV, FALLING

pytestmark = pytest.mark.usefixtures("fixed_chance")


def test_demo_finds_the_copy_and_clears_the_stranger():
    result = CliRunner().invoke(app, ["demo", "--env", "Acrobot"], catch_exceptions=False)
    assert "The copy: match. The stranger: no_match." in result.stdout
    assert result.exit_code == 0


def test_demo_fails_when_its_story_does_not_hold(monkeypatch):
    monkeypatch.setattr("flare.cli.service.demo._prune", lambda _: FALLING)
    result = CliRunner().invoke(app, ["demo", "--env", ENV], catch_exceptions=False)
    assert "The copy: inconclusive." in result.stderr
    assert result.exit_code == 1
