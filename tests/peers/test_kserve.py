"""A suspect behind a model server that is not ours."""

import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import onnx
import pytest
from onnx import helper, numpy_helper

from flare.core.policies.loading import read_policy
from tests.app.harness import until

ROOT = Path(__file__).parents[2]
AGENTS = ROOT / "benchmarks" / "agents" / "LunarLander-v3"


def export(source, file):
    graph = read_policy(source.read_bytes(), name="")
    nodes = [helper.make_node(n.op, n.inputs, n.outputs, **n.attributes) for n in graph.nodes]
    weights = [numpy_helper.from_array(w.astype("float32"), n) for n, w in graph.tensors.items()]
    given = helper.make_tensor_value_info(graph.input, 1, ["batch", *graph.input_shape])
    scores = helper.make_tensor_value_info(graph.output, 1, None)
    body = helper.make_graph(nodes, "agent", [given], [scores], weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(body, opset_imports=opsets, ir_version=8), file)
    return file


@pytest.fixture
def models(program, tmp_path):
    python = program(str(ROOT / ".venv-kserve" / "bin" / "python"), "run `make kserve`")
    files = [
        export(AGENTS / f"{source}.safetensors", tmp_path / f"{name}.onnx")
        for source, name in (("own-3", "copy"), ("own-4", "stranger"))
    ]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/v2/models"

    def is_up():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/stranger/ready", trust_env=False).is_success

    command = [python, Path(__file__).with_name("kserve_agent.py"), str(port), *files]
    with subprocess.Popen(command) as process:
        try:
            until(is_up)
            yield url
        finally:
            process.kill()


@pytest.mark.usefixtures("fixed_chance")
def test_copy_behind_kserve_is_a_match_and_a_stranger_is_cleared(models, owner):
    fingerprints = owner.register((AGENTS / "own-3.safetensors").read_bytes(), env="LunarLander")
    copy, stranger = (
        owner.verify(fingerprints, owner.client.add_remote_suspect(url, env="LunarLander"))[
            "finding"
        ]
        for url in (f"{models}/copy", f"{models}/stranger/infer")
    )
    assert (copy["verdict"], stranger["verdict"]) == ("match", "no_match")
    assert copy["remote"] == {"test_observations": 3940, "play_observations": 0, "fault": None}
    assert stranger["remote"]["test_observations"] == 3940
    assert 0 < stranger["remote"]["play_observations"] <= 3 * 1000 + 5 * 64
