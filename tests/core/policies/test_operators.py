"""Each operator, on a batch, gives what onnxruntime gives for each observation alone."""

import re

import numpy as np
import pytest
import torch

from flare.core.policies.loading import read_policy
from flare.core.policies.native import write_native
from flare.core.policies.network import Network
from flare.core.policies.operators import OPERATORS
from tests.core.policies.models import CPU, model, network, noise, peer_outputs

SHAPE = (4, 7, 6)
TENSORS = {
    "k": (6, 4, 3, 2),
    "half_k": (6, 2, 3, 3),
    "k1": (3, 4, 5),
    "c4": (4,),
    "c6": (6,),
    "plane": (7, 6),
    "w": (168, 6),
    "wt": (6, 168),
    "w6": (6, 3),
    "variance": np.float32([1, 2, 3, 4]),
    "levels": np.arange(-12, 12, dtype=np.int8).reshape(6, 4),
    "offsets": np.int8([0, 3, -2, 1]),
    "step": np.float32(0.005),
    "steps": np.float32([0.005, 0.01, 0.1, 1]),
    "low": np.float32(-0.5),
    "two": np.float32(2),
    "endless": np.float32("inf"),
    "index": np.int64(0),
    "zero": [0],
    "one": [1],
    "last": [-1],
    "far": [-(2**62)],
    "back": [-2],
    "inner": [2, 3],
    "picks": [[3, -1], [0, 1]],
    "parts": [1, 3],
    "margins": [0, 0, 1, 2, 0, 0, 2, 1],
    "repeats": [2, 1, 1, 2],
    "rows": [-1, 6],
    "line": [0, 4, -1],
}
UNARY = """Abs Celu Dropout Elu Erf Exp Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish
Identity LeakyRelu LogSoftmax Mish Neg Relu Selu Sigmoid Sign Softmax Softplus Softsign Squeeze
Tanh Transpose Ceil Floor Round"""
REDUCTIONS = "L2 LogSumExp Max Mean Min Prod Sum SumSquare"
CASES = [
    *(f"z = {op}(x)" for op in UNARY.split()),
    *(f"a = Exp(x); z = {op}(a)" for op in ("Log", "Sqrt", "Reciprocal")),
    *(f"z = {op}(x, plane)" for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "PRelu")),
    *(f"z = Reduce{op}<keepdims=0>(x, inner)" for op in REDUCTIONS.split()),
    *(
        f"a = {op}(x, plane); b = Not(a); z = Where(b, x, low)"
        for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    ),
    *(
        f"a = Less(x, two); b = Greater(x, low); c = {op}(a, b); z = Where(c, x, low)"
        for op in ("And", "Or")
    ),
    "a = DequantizeLinear(levels, variance, offsets); z = MatMul(x, a)",
    "a = DequantizeLinear(levels, two); z = MatMul(x, a)",
    "a = QuantizeLinear(x, step); z = DequantizeLinear(a, step)",
    "a = QuantizeLinear(x, steps, offsets); z = DequantizeLinear(a, steps, offsets)",
    "a, s, o = DynamicQuantizeLinear(x); z = DequantizeLinear(a, s, o)",
    "z = Pow(x, two)",
    "z = Clip(x, low, two)",
    'z = Clip(x, "", two)',
    "z = Clip(x, low, endless)",
    'z = Gelu<approximate="tanh">(x)',
    "z = LeakyRelu<alpha=0.3>(x)",
    "a = Cast<to=6>(x); z = CastLike(a, x)",
    "z, mask = Dropout(x)",
    "z = Conv<strides=[2,1]>(x, k, c6)",
    "z = Conv<pads=[0,1,2,0], dilations=[2,1]>(x, k)",
    'z = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, k)',
    'z = Conv<auto_pad="SAME_LOWER">(x, k)',
    "z = Conv<group=2, pads=[1,1,1,1]>(x, half_k)",
    "a = Reshape(x, line); z = Conv(a, k1)",
    "z = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
    "z = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)",
    'z = MaxPool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x)',
    "z = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    "z = AveragePool<kernel_shape=[3,3], pads=[0,1,2,0]>(x)",
    "z = AveragePool<kernel_shape=[3,3], pads=[0,1,2,0], count_include_pad=1>(x)",
    "z = BatchNormalization(x, c4, c4, c4, variance)",
    "z = InstanceNormalization(x, c4, variance)",
    "z = LayerNormalization<axis=2>(x, plane, plane)",
    "a = Flatten(x); z = Gemm<alpha=0.5, beta=2.0>(a, w, c6)",
    "a = Flatten(x); z = Gemm<transB=1>(a, wt)",
    "z = MatMul(x, w6)",
    "z = Transpose<perm=[0,2,3,1]>(x)",
    "z = Concat<axis=1>(x, x)",
    "z = Gather<axis=1>(x, picks)",
    "z = Slice(x, last, far, last, back)",
    "z = Slice(x, one, last, one)",
    "a, z = Split<axis=1>(x, parts)",
    "a, z = Split<axis=2, num_outputs=2>(x)",
    "z = Pad(x, margins, two)",
    *(f'z = Pad<mode="{mode}">(x, margins)' for mode in ("reflect", "edge", "wrap")),
    "a = ReduceMax(x, one); s = Shape(x); z = Expand(a, s)",
    "s = Shape(x); a = ConstantOfShape<value=float[1]{3.0}>(s); z = Mul(x, a)",
    "a = Constant<value_floats=[2.0]>(); z = Mul(x, a)",
    # These act on the batch axis, and would mix observations if a batch were simply fed in.
    "a = ReduceMean(x); z = Sub(x, a)",
    "z = Softmax<axis=0>(x)",
    "z = Concat<axis=0>(x, x)",
    "z = Gather(x, index)",
    "z = Tile(x, repeats)",
    "a = Unsqueeze(x, zero); z = Add(a, x)",
    "a = Reshape(x, rows); z = MatMul(a, w6)",
]
OLD_CASES = [
    "z = Softmax(x)",
    "z = LogSoftmax<axis=2>(x)",
    "z = Clip<min=-0.5>(x)",
    "z = ReduceMean<axes=[1]>(x)",
    "z = Slice<starts=[1], ends=[3], axes=[1]>(x)",
    "z = Pad<pads=[0,0,1,1,0,0,1,1]>(x)",
    "z, b = Split<axis=1, split=[3,1]>(x)",
]


@pytest.mark.parametrize(
    ("body", "opset"), [*((body, 20) for body in CASES), *((body, 9) for body in OLD_CASES)]
)
def test_operator_agrees_with_onnxruntime(body, opset):
    tensors = {name: TENSORS[name] for name in re.findall(r"\w+", body) if name in TENSORS}
    # The Neg keeps a last softmax from being cut off.
    body += "; n = Neg(z); y = Reshape(n, row)"
    data = model(body, "float[1,4,7,6] x", opset=opset, row=[1, -1], **tensors)
    batch = noise(3, *SHAPE)
    expected = peer_outputs(data, batch[:, None])

    ours = network(data)
    stored = Network(read_policy(write_native(ours.graph), name="stored"), CPU)

    for reader in (ours, stored):
        scores = reader.scores(torch.tensor(batch)).numpy()
        np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=2e-5)
    chosen = expected[np.arange(3), ours.act(batch)]
    np.testing.assert_allclose(chosen, expected.max(1), rtol=1e-4, atol=2e-5)


def test_swish_is_x_times_its_sigmoid():
    batch = torch.tensor(noise(3, 4))
    scores = network(model("y = Swish(x)", opset=24)).scores(batch)
    torch.testing.assert_close(scores, torch.nn.functional.silu(batch))


def test_every_allowed_operator_has_a_case():
    written = set(re.findall(r"= (\w+)", " ".join(CASES)))
    assert OPERATORS.keys() - written == {"Swish", "RoundToBytes"}
