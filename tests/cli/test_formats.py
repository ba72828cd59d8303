"""Checkpoints through `convert`, `compare` and `inspect`."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch import nn
from typer.testing import CliRunner

from flare.cli import compare, convert, inspect
from flare.core.policies.graph import Origin
from flare.core.policies.native import write_native
from flare.errors import FlareError
from tests.core.policies.checkpoints import LANDERS, as_module, balancer, load, two_balancers
from tests.core.policies.layouts import Bag, saved


def run(command, *words):
    return CliRunner().invoke(command.app, list(map(str, words)), catch_exceptions=False)


def lines(command, *words):
    return [json.loads(line) for line in run(command, *words, "--json").stdout.splitlines()]


@pytest.fixture
def write(tmp_path):
    def to_file(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return to_file


def test_one_policy_in_every_format_is_a_match_and_a_stranger_is_cleared(write, tmp_path):
    net = as_module(LANDERS[0])
    whole = write("whole.pt", saved(net))
    weights = write("weights.bin", safetensors.torch.save(Bag(actor=net).state_dict()))
    converted = [tmp_path / "out.onnx", tmp_path / "out.safetensors"]
    for out in converted:
        (line,) = lines(convert, whole, out, "--env", "lunarlander")
        assert load(out.read_bytes(), "lunarlander").format == line["format"] == out.suffix[1:]
    stranger = write("stranger.pt", saved(as_module(LANDERS[1])))
    found = lines(compare, whole, weights, *converted, LANDERS[0], stranger, "--env", "lunarlander")
    assert [line["verdict"] for line in found] == ["match"] * 4 + ["no_match"]
    assert found[0]["reading"]["activation"] == "tanh"


def test_copy_behind_a_decoy_is_not_cleared(write):
    copy, stranger = (as_module(path) for path in LANDERS[:2])
    both = write("both.pt", saved([stranger, copy]))
    (line,) = lines(compare, LANDERS[0], both, "--env", "lunarlander", "--read", "head=0.4")
    assert line["verdict"] == "inconclusive"
    assert "--read layers=1.0,1.2,1.4," in line["reason"]


def test_open_question_is_shown_by_inspect_and_stops_convert(write, tmp_path):
    file, out = write("two.pt", saved(two_balancers())), tmp_path / "out.onnx"
    shown = run(inspect, file, "--env", "cartpole", "--episodes", 1).stdout
    assert "Inferred" in shown
    assert "Say which is right" in shown
    with pytest.raises(FlareError, match="Say which is right"):
        run(convert, file, out, "--env", "cartpole")
    assert not out.exists()


@pytest.mark.parametrize(("out", "cause"), [("a.pt", "must end in"), ("a.onnx", "Choose another")])
def test_convert_refuses_a_bad_target(write, tmp_path, out, cause):
    with pytest.raises(FlareError, match=cause):
        run(convert, write("a.onnx", saved(balancer())), tmp_path / out, "--env", "cartpole")


def test_gif_shows_the_agent_moving(write, tmp_path):
    file, gif = write("a.pt", saved(balancer((0.0, 0.0, 1.0, 0.0)))), tmp_path / "play.gif"
    run(inspect, file, "--env", "cartpole", "--episodes", 1, "--gif", gif)
    with Image.open(gif) as animation:
        first = np.array(animation.convert("RGB"))
        animation.seek(animation.n_frames - 1)
        assert animation.n_frames > 5
        assert (first != np.array(animation.convert("RGB"))).any()


def mean_return(file, *words):
    return lines(inspect, file, "--env", "cartpole", "--episodes", 2, *words)[0]["mean_return"]


def test_sampled_mode_plays_the_noise_and_needs_some(write):
    way = balancer()[0].weight.data
    noisy = write(
        "noisy.pt", saved({"fc.weight_mu": way, "fc.weight_sigma": torch.ones(2, 4) * 999})
    )
    assert mean_return(noisy, "--mode", "sampled") < mean_return(noisy) / 4
    plain = write("plain.pt", saved(nn.Linear(4, 2)))
    for command, files in (inspect, [plain]), (compare, [noisy, plain]):
        with pytest.raises(FlareError, match="no noisy layers"):
            run(command, *files, "--env", "cartpole", "--mode", "sampled")


def test_wrappers_in_a_file_are_played_but_cannot_order_training(write):
    graph = load(saved(balancer())).network.graph

    def wrapped(*wrappers):
        return write(
            "a.safetensors", write_native(replace(graph, origin=Origin(wrappers=wrappers)))
        )

    assert mean_return(wrapped("random:0.9")) < mean_return(wrapped()) / 4
    with pytest.raises(FlareError, match="change of weights"):
        mean_return(wrapped("prune:0.5"))
