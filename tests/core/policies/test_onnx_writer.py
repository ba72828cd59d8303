import numpy as np
import onnx
import pytest
import torch

from flare.core.policies.loading import read_policy
from flare.core.policies.onnx_writer import write_onnx
from flare.core.policies.saved.torch_files import read_checkpoint
from tests.core.policies.layouts import LAYOUTS, saved
from tests.core.policies.models import model, network, noise, peer_outputs, small_convnet
from tests.core.policies.test_layouts import likeliest


def assert_peer_agrees(ours, *, rows):
    data = write_onnx(ours.graph)
    onnx.checker.check_model(data, full_check=True)
    batch = np.abs(noise(3, *ours.graph.input_shape)) * 20
    with torch.no_grad():
        scores = ours.scores(torch.tensor(batch)).numpy()
    theirs = peer_outputs(data, np.split(batch, 3 // rows)).reshape(scores.shape)
    np.testing.assert_allclose(theirs, scores, atol=1e-4, rtol=1e-4)
    assert read_policy(data, name="again").digest == ours.graph.digest


@pytest.mark.parametrize(
    "name",
    [
        *("ikostrikov_with_statistics", "pfrl_rainbow", "toshikwa_qrdqn", "procgen_impala"),
        *("michaux_batch_norm", "cleanrl_pqn"),
    ],
)
def test_onnxruntime_runs_a_converted_checkpoint_in_batches(name):
    layout = LAYOUTS[name]()
    assert_peer_agrees(likeliest(read_checkpoint(saved(layout.saved)), layout), rows=3)


def test_settings_casts_and_late_operators_are_written_for_the_opset():
    assert_peer_agrees(network(small_convnet()), rows=3)
    body = "a = Swish(x); b = Cast<to=2>(a); c = Cast<to=10>(b); d = Dropout(c); y = Clip(d, , m)"
    assert_peer_agrees(network(model(body, opset=24, m=np.float32(9))), rows=3)


def test_graph_that_would_mix_rows_keeps_a_batch_of_one():
    ours = network(model("m = ReduceMean(x); y = Sub(x, m)"))
    assert_peer_agrees(ours, rows=1)
    source = onnx.load_from_string(write_onnx(ours.graph)).graph.input[0]
    assert source.type.tensor_type.shape.dim[0].dim_value == 1
