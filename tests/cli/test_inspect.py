import json

import numpy as np
import pytest
from typer.testing import CliRunner

from flare.cli.inspect import app
from flare.core.policies.graph import Graph, Node, Origin
from flare.core.policies.native import write_native
from flare.errors import FlareError

CLAIM = "flare train [bold]\x1b[2J\nCan play"


@pytest.fixture
def agent(tmp_path):
    """Writes a CartPole agent that pushes the way the pole falls, or with sign -1 away from it."""

    def write(sign=1):
        weights = sign * np.float32([[0, 0], [0, 0], [-1, 1], [-1, 1]])
        node = Node(op="MatMul", inputs=("x", "w"), outputs=("y",))
        graph = Graph((node,), {"w": weights}, "x", (4,), "y", Origin(command=CLAIM))
        path = tmp_path / "agent.safetensors"
        path.write_bytes(write_native(graph))
        return path

    return write


def inspect(path, options):
    return CliRunner().invoke(app, [str(path), *options.split()], catch_exceptions=False).stdout


def test_json_is_one_repeatable_line(agent):
    output = inspect(agent(), "--env cartpole --episodes 2 --seed 3 --json")
    (line,) = map(json.loads, output.splitlines())
    assert line["format"] == "safetensors"
    assert (line["architecture"], line["parameters"], line["episodes"]) == ("dense 2", 8, 2)
    assert line["mean_return"] > 5 * line["random_return"]
    assert line["can_play"] is True
    assert line["profile"]["env"] == "CartPole-v1"
    assert line["origin"]["command"] == CLAIM
    assert inspect(agent(), "--env cartpole --episodes 2 --seed 3 --json") == output


def test_agent_that_cannot_play_gets_an_answer_with_likely_causes(agent):
    assert "does not clearly beat a random player" in inspect(agent(-1), "--env cartpole")


def test_stated_origin_is_shown_as_text(agent):
    assert r"flare train [bold]\x1b[2J\nCan play" in inspect(agent(), "--env cartpole --episodes 1")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--env nowhere", "Unknown environment"),
        ("--env Acrobot", r"\(4,\).*\(6,\)"),
        ("--env pong --profile frame_stack=2", r"\(2, 84, 84\)"),
    ],
)
def test_bad_input_names_its_cause(agent, options, cause):
    with pytest.raises(FlareError, match=cause):
        inspect(agent(), options)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(FlareError, match=r"Cannot read .*gone\.onnx"):
        inspect(tmp_path / "gone.onnx", "--env cartpole")
