import json

import pytest
from typer.testing import CliRunner

from flare.cli.main import app
from flare.core.policies.loading import read_policy
from flare.core.pool.roster import SHIPPED
from flare.core.rl.dqn import Dqn
from flare.errors import FlareError

VICTIM = SHIPPED / "CartPole-v1" / "cartpole-02.safetensors"


def flare(*words):
    result = CliRunner().invoke(
        app, [*map(str, words), "--env", "CartPole", "--json"], catch_exceptions=False
    )
    return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()]


def test_the_copy_keeps_its_changes_and_its_wrappers(tmp_path):
    out = tmp_path / "copy.safetensors"
    _, (record,) = flare("attack", VICTIM, "prune:0.5 + random:1", "int8", "--out", out)
    graph = read_policy(out.read_bytes(), name="copy")
    assert graph.digest == record["digest"] != record["parent"] == graph.origin.parents[0]
    assert (record["changes"], graph.origin.wrappers) == (["prune:0.5", "int8"], ("random:1",))


def test_an_interrupted_attack_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    iterate, steps = Dqn.iterate, []

    def interrupted_once(learner):
        steps.append(learner.steps)
        if len(steps) == 3:
            raise KeyboardInterrupt
        iterate(learner)

    monkeypatch.setattr(Dqn, "iterate", interrupted_once)
    command = ("attack", VICTIM, "noisy-dqn:500", "--out", tmp_path / "copy.safetensors")
    assert [flare(*command)[0] for _ in range(2)] == [130, 0]
    assert steps == [0, 128, 256, 256, 384]
    assert [path.name for path in tmp_path.iterdir()] == ["copy.safetensors"]


def test_another_attacks_checkpoint_is_discarded_only_when_told(tmp_path):
    other = tmp_path / "copy.checkpoints" / "ppo-0123.checkpoint"
    other.parent.mkdir()
    other.write_bytes(b"hours of work")
    command = ("attack", VICTIM, "int8", "--out", tmp_path / "copy.safetensors")
    flare(*command)
    assert other.read_bytes() == b"hours of work"
    flare(*command, "--overwrite")
    assert not other.parent.exists()


def test_training_goes_on_from_a_stored_policy(tmp_path):
    out = tmp_path / "tuned.safetensors"
    _, (record,) = flare(
        "train", "--from", VICTIM, "--algorithm", "a2c", "--steps", 500, "--out", out
    )
    assert record["mean_return"] > 400
    parent = read_policy(VICTIM.read_bytes(), name="victim").digest
    assert read_policy(out.read_bytes(), name="tuned").origin.parents == (parent,)
    assert record["digest"] != parent


@pytest.mark.parametrize(
    ("attack", "out", "message"),
    [
        ("foresight", "a.safetensors", "needs image"),
        ("draw", "a.safetensors", "noisy layers"),
        ("int8", VICTIM, "would be lost"),
    ],
)
def test_bad_input_writes_nothing(attack, out, message, tmp_path):
    with pytest.raises(FlareError, match=message):
        flare("attack", VICTIM, "ppo:1000000", attack, "--out", tmp_path / out)
    assert not list(tmp_path.iterdir())
