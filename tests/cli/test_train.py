import json
import shlex

import pytest
from typer.testing import CliRunner

from flare.cli.train import app
from flare.core.policies.loading import read_policy
from flare.core.rl.ppo import Ppo
from flare.errors import FlareError
from tests.core.envs.toys import ALLOWED, LENGTH

QUICK = "--env cue --set envs=4 --set rollout_steps=32 --set gamma=0.5 --set reward_scale=1"


@pytest.fixture(autouse=True)
def _allow_toys(monkeypatch):
    monkeypatch.setenv("FLARE_ALLOWED_ENVS", ALLOWED)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "agents" / "cue.safetensors"


def invoke(words, out):
    return CliRunner().invoke(app, [*shlex.split(words), "--out", str(out)], catch_exceptions=False)


def trained(words, out):
    result = invoke(f"{words} --json", out)
    assert result.exit_code == 0
    return json.loads(result.stdout)


def test_training_leaves_an_agent_and_a_curve(out):
    record = trained(f"{QUICK} --steps 20000 --stop-at {LENGTH}", out)
    graph = read_policy(out.read_bytes(), name=out.name)
    assert (record["reached"], record["mean_return"]) == (True, LENGTH)
    assert (graph.digest, graph.origin.command) == (record["digest"], record["command"])
    assert out.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert sorted(path.suffix for path in out.parent.iterdir()) == [".png", ".safetensors"]


def test_the_stored_command_makes_the_same_file(out, tmp_path):
    record = trained(f"{QUICK} --seed 3 --init-seed 9 --steps 256 --set clip=1e-1", out)
    trained(record["command"].removeprefix("flare train"), tmp_path / "again.safetensors")
    assert (tmp_path / "again.safetensors").read_bytes() == out.read_bytes()


def test_limits_default_to_the_pool_budget_unless_steps_are_given(out, monkeypatch):
    monkeypatch.setattr("flare.core.pool.recipes.pool_budget", lambda profile: (128, 99.0))
    assert "--steps 128 --stop-at 99" in trained(QUICK, out)["command"]
    assert "--stop-at" not in trained(f"{QUICK} --steps 256", out)["command"]


def test_a_missed_target_is_reported_and_can_be_trained_further(out):
    first = invoke(f"{QUICK} --steps 128 --stop-at 99", out)
    assert first.exit_code == 0
    assert "still below 99" in first.stderr
    assert str(out.with_suffix(".checkpoint").name) in first.stdout.replace("\n", "").replace(
        " ", ""
    )
    second = invoke(f"{QUICK} --steps 256", out)
    assert "Resuming" in second.stderr
    assert "128 steps" not in second.stderr
    with pytest.raises(FlareError, match="add --overwrite"):
        invoke(f"{QUICK} --seed 5 --steps 256", out)


def test_ctrl_c_saves_a_checkpoint_that_the_same_command_resumes(out, monkeypatch):
    iterate, rounds = Ppo.iterate, []

    def interrupted_once(learner):
        rounds.append(learner.steps)
        if len(rounds) == 3:
            raise KeyboardInterrupt
        iterate(learner)

    monkeypatch.setattr(Ppo, "iterate", interrupted_once)
    result = invoke(f"{QUICK} --steps 512", out)
    assert (result.exit_code, out.exists()) == (130, False)
    assert "Repeat the command" in result.stderr
    assert trained(f"{QUICK} --steps 512", out)["steps"] == 512
    assert rounds == [0, 128, 256, 256, 384]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_finished_agent_is_replaced_only_when_told(out):
    trained(f"{QUICK} --steps 20000 --stop-at {LENGTH}", out)
    before = contents(out.parent)
    with pytest.raises(FlareError, match="add --overwrite"):
        invoke(f"{QUICK} --steps 128", out)
    assert contents(out.parent) == before
    assert trained(f"{QUICK} --steps 128 --overwrite", out)["steps"] == 128


def test_overwrite_discards_another_runs_checkpoint_and_resumes_its_own(out):
    trained(f"{QUICK} --steps 256", out)
    out.unlink()
    out.with_suffix(".png").unlink()
    with pytest.raises(FlareError, match=r"other settings.*--overwrite"):
        invoke(f"{QUICK} --seed 5 --steps 128", out)
    assert trained(f"{QUICK} --seed 5 --steps 128 --overwrite", out)["steps"] == 128
    assert "Resuming" in invoke(f"{QUICK} --seed 5 --steps 256 --overwrite", out).stderr


def test_resuming_does_not_replace_another_runs_agent(out, tmp_path):
    trained(f"{QUICK} --steps 128", out)
    trained(f"{QUICK} --seed 5 --steps 128", tmp_path / "other.safetensors")
    (tmp_path / "other.safetensors").replace(out)
    with pytest.raises(FlareError, match="add --overwrite"):
        invoke(f"{QUICK} --steps 256", out)


def test_a_picture_with_the_curves_name_is_not_replaced(out):
    out.parent.mkdir()
    out.with_suffix(".png").write_bytes(b"mine")
    with pytest.raises(FlareError, match=r"cue\.png exists"):
        invoke(f"{QUICK} --steps 128", out)
    assert contents(out.parent) == {"cue.png": b"mine"}


def test_a_damaged_checkpoint_is_named(out):
    out.parent.mkdir()
    out.with_suffix(".checkpoint").write_bytes(b"cut")
    with pytest.raises(FlareError, match=r"cue\.checkpoint is not a checkpoint"):
        invoke(f"{QUICK} --steps 128", out)


@pytest.mark.parametrize(
    ("words", "name", "message"),
    [
        ("--env Pongg", "a.safetensors", "Unknown environment"),
        ("--env Dial", "a.safetensors", "continuous"),
        ("--env Pong --profile frame_skip=0", "a.safetensors", "frame_skip"),
        ("--env cue --set clip", "a.safetensors", "KEY=VALUE"),
        ("--env cue --set clips=1", "a.safetensors", "clips"),
        ("--env cue --stop-at nan", "a.safetensors", "finite"),
        ("--env cue", "a.onnx", r"must end in \.safetensors"),
        ("--env cue", "folder.safetensors", "it is a folder"),
        ("--env cue", "taken/a.safetensors", "it is a file"),
    ],
)
def test_bad_input_is_refused_before_any_work(words, name, message, tmp_path, monkeypatch):
    monkeypatch.delattr(Ppo, "iterate")
    (tmp_path / "taken").touch()
    (tmp_path / "folder.safetensors").mkdir()
    with pytest.raises(FlareError, match=message):
        invoke(words, tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.safetensors", "taken"]
