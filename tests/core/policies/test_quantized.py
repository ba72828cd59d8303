"""What onnxruntime's quantisers write acts as it does there, and shows its real layers."""

from functools import partial

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from flare.core.policies.action_range import output_limits
from flare.core.policies.affine_layers import affine_layers
from flare.core.policies.onnx_writer import write_onnx
from flare.errors import PolicyFileError
from tests.core.policies.models import model, network, noise, peer_outputs

STATES = noise(40, 2, 6, 6)
ORIGINAL = model(
    """a = Conv(x, k, kb); b = Relu(a); c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b);
    d = Flatten(c); e = Gemm<transB=1>(d, w, wb); f = Relu(e); g = MatMul(f, v); h = Add(g, vb);
    i = Tanh(h); j = Gemm(i, u, ub); y = Tanh(j)""",
    "float[1,2,6,6] x",
    k=noise(4, 2, 3, 3) / 4,
    kb=(4,),
    w=noise(12, 16) / 4,
    wb=(12,),
    v=noise(12, 10) / 8,
    vb=(10,),
    u=noise(10, 3) / 4,
    ub=(3,),
)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self._states = iter(STATES)

    def get_next(self):
        return next(({"x": state[None]} for state in self._states), None)


def static(source, target, **options):
    quantization.quantize_static(source, target, Calibration(), **options)


QUANTISERS = {
    "dynamic": partial(quantization.quantize_dynamic, weight_type=QuantType.QUInt8),
    "QDQ": static,
    "QDQ with float weights": partial(static, extra_options={"AddQDQPairToWeight": True}),
    "QOperator": partial(
        static, quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8
    ),
}


@pytest.fixture(params=[(name, by) for name in QUANTISERS for by in (False, True)], ids=str)
def quantised(request, tmp_path):
    name, per_channel = request.param
    source, target = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    proto = onnx.load_from_string(ORIGINAL)
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, (1, 3)))
    onnx.save(proto, source)
    # Seven bits, since onnxruntime's sums of eight saturate on processors without VNNI.
    QUANTISERS[name](source, target, per_channel=per_channel, reduce_range=True)
    return target.read_bytes()


def test_batch_acts_as_onnxruntime_does_on_each_observation(quantised):
    ours, expected = network(quantised), peer_outputs(quantised, STATES[:, None])
    written = write_onnx(ours.graph)
    for scores in (
        ours.scores(torch.tensor(STATES)).numpy(),
        network(written).scores(torch.tensor(STATES)).numpy(),
        peer_outputs(written, STATES[:, None]),
    ):
        # A value midway between two levels may go either way.
        assert np.isclose(scores, expected, atol=1e-5).all(1).mean() >= 0.95
        np.testing.assert_allclose(scores, expected, atol=0.03)
    assert output_limits(ours.graph) == (-1, 1)


def test_layers_are_those_of_the_original(quantised):
    found, wanted = (affine_layers(network(data), STATES) for data in (quantised, ORIGINAL))
    assert [layer.activation for layer in found] == ["Relu", "Relu", "Tanh", "Tanh"]
    for mine, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(mine.weights, theirs.weights, atol=0.01)
        np.testing.assert_allclose(mine.pre_activations, theirs.pre_activations, atol=0.2)


def test_gradients_pass_the_rounding(quantised):
    states = torch.tensor(STATES, requires_grad=True)
    network(quantised).scores(states).sum().backward()
    assert states.grad.flatten(1).any(1).all()


@pytest.mark.parametrize(
    "body",
    [
        "a = QuantizeLinear(x, s, z); y = Cast<to=1>(a)",
        "a = QuantizeLinear(x, s, z); y = DequantizeLinear(a, other, z)",
        "a = QuantizeLinear(x, s, wide); y = DequantizeLinear(a, s, wide)",
        "a, t, o = DynamicQuantizeLinear(x); b = MatMulInteger(a, w, o, z); y = Cast<to=1>(b)",
    ],
)
def test_other_uses_of_quantised_values_are_refused(body):
    scales = {"s": np.float32(0.1), "other": np.float32(0.2)}
    data = model(body, z=np.uint8(9), wide=np.int16(0), w=np.eye(4, dtype=np.uint8), **scales)
    with pytest.raises(PolicyFileError, match=r"QuantizeLinear', which is not supported"):
        network(data)
