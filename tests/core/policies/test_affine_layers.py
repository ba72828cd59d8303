import numpy as np
import pytest
import torch
from torch.nn.functional import unfold

from flare.core.attacks.weights import rescale
from flare.core.policies.affine_layers import affine_layers, edited_outputs
from flare.core.policies.network import Network
from tests.core.attacks.test_weights import build
from tests.core.policies.models import CPU, model, network, noise

GRAPH = build(
    (2, 5, 5),
    {"w1": (4, 2, 2, 2), "b1": (4, 1, 1), "w2": (16, 7), "b2": (7,), "w3": (7, 6), "b3": (6,)}
    | {"w4": (3, 6)},
    ("a = Conv x w1", {}),
    ("b = Add a b1", {}),
    ("c = MaxPool b", {"kernel_shape": (2, 2), "strides": (2, 2)}),
    ("d = Relu c", {}),
    ("e = Flatten d", {}),
    ("f = MatMul e w2", {}),
    ("g = Add b2 f", {}),
    ("h = Tanh g", {}),
    ("i = Gemm h w3 b3", {"alpha": 2.0, "beta": 3.0}),
    ("k = Relu i", {}),
    ("j = Gemm k w4", {"transB": 1}),
)
NETWORK = Network(GRAPH, CPU)
STATES = np.random.default_rng(0).standard_normal((9, 2, 5, 5), dtype=np.float32)


def test_weights_and_bias_give_the_pre_activations():
    layers, batch = affine_layers(NETWORK, STATES), torch.tensor(STATES)
    assert [layer.activation for layer in layers] == ["Relu", "Tanh", "Relu", None]
    patches = unfold(batch, 2).transpose(1, 2).flatten(0, 1)
    for layer, inputs in zip(layers, [patches, *NETWORK.run(batch, "ehk")], strict=True):
        expected = inputs.numpy() @ layer.weights.T + layer.bias
        np.testing.assert_allclose(layer.samples, expected, atol=1e-4)


def test_edit_reaches_the_output():
    *_, before, last = affine_layers(NETWORK, STATES)
    doubled = edited_outputs(NETWORK, STATES, before, lambda values: 2 * values)
    np.testing.assert_allclose(doubled, 2 * last.pre_activations, atol=1e-4)


def test_rescaling_changes_each_hidden_layer_but_not_the_output():
    scaled = Network(rescale(GRAPH, rng=np.random.default_rng(0)), CPU)
    pairs = zip(affine_layers(scaled, STATES), affine_layers(NETWORK, STATES), strict=True)
    same = [np.allclose(a.pre_activations, b.pre_activations, atol=1e-3) for a, b in pairs]
    assert same == [False, False, False, True]


W, V = np.sign(noise(5, 4, seed=1)), np.sign(noise(3, 5, seed=3))
B, C = noise(5, seed=2), noise(3, seed=4)
GAIN, SHIFT, TURN = np.float32([2, -1, 0.5, -3, 4]), noise(5, seed=5), np.linalg.qr(noise(5, 5))[0]
ROWS = GAIN[:, None]
LAYER, HEAD = "a = Gemm<transB=1>(x, w, b)", "y = Gemm<transB=1>(h, v, c)"
PLAIN = {"w": W, "b": B, "v": V, "c": C}
DISGUISES = {
    f"{LAYER}; n = BatchNormalization<epsilon=0.0>(a, g, s, s, one); h = Tanh(n); {HEAD}": {
        "w": W / ROWS,
        "b": (B - SHIFT) / GAIN + SHIFT,
    },
    f"{LAYER}; d = Dropout(a); m = Div(d, g); n = Sub(s, m); h = Tanh(n); {HEAD}": {
        "w": -W * ROWS,
        "b": (SHIFT - B) * GAIN,
    },
    f"{LAYER}; t = Tanh(a); m = Mul(g, t); h = Add(m, s); {HEAD}": {
        "v": V / GAIN,
        "c": C - V / GAIN @ SHIFT,
    },
    f"{LAYER}; m = Mul(a, g); i = Identity(m); p = MatMul(i, q); h = Tanh(p); {HEAD}": {
        "w": TURN @ W / ROWS,
        "b": TURN @ B / GAIN,
    },
    f"{LAYER}; t = Tanh(a); m = MatMul(t, q); h = MatMul(m, q); {HEAD}": {"v": V @ TURN @ TURN},
}


def layers_of(body, source="float[1,4] x", states=None, **tensors):
    states = noise(9, 4) if states is None else states
    return affine_layers(network(model(body, source, **tensors)), states)


def assert_alike(found, wanted):
    assert [layer.activation for layer in found] == [layer.activation for layer in wanted]
    for mine, theirs in zip(found, wanted, strict=True):
        for part in ("weights", "bias", "pre_activations"):
            np.testing.assert_allclose(getattr(mine, part), getattr(theirs, part), atol=1e-3)


@pytest.mark.parametrize("body", DISGUISES)
def test_the_same_function_has_the_same_layers(body):
    extras = {"g": GAIN, "s": SHIFT, "q": TURN, "one": np.ones(5, np.float32)}
    found = layers_of(body, **PLAIN | extras | DISGUISES[body])
    assert_alike(found, layers_of(f"{LAYER}; h = Tanh(a); {HEAD}", **PLAIN))


def test_convolutions_take_in_their_factors_and_pointwise_neighbours():
    k, grouped, v = map(np.sign, (noise(5, 2, 2, 2), noise(10, 1, 2, 2), noise(90, 3)))
    planes, image = GAIN[:, None, None], ("float[1,2,5,5] x", STATES)
    plain = "a = Conv(x, k); r = Tanh(a); b = Conv<group=5>(r, j); t = Tanh(b); f = Flatten(t)"
    disguised = """p = Conv(x, swap); e = Conv(p, k); u = Conv(e, q); a = Mul(u, g); o = Tanh(a);
        r = Div(o, g); b = Conv<group=5>(r, j); t = Tanh(b); n = Neg(t); f = Flatten(n)"""
    found = layers_of(
        f"{disguised}; y = MatMul(f, v)",
        *image,
        swap=np.float32([[0, 1], [1, 0]])[..., None, None],
        k=np.einsum("om,oikl->mikl", TURN, k / planes[..., None])[:, ::-1],
        q=TURN[..., None, None],
        g=planes,
        j=grouped * planes.repeat(2, 0)[..., None],
        v=-v,
    )
    assert_alike(found, layers_of(f"{plain}; y = MatMul(f, v)", *image, k=k, j=grouped, v=v))


def test_gains_of_a_trained_norm_stay_out_of_the_weights():
    """Strangers with one seed share them, and the weights test would take them for learning."""
    body = f"{LAYER}; n = BatchNormalization(a, g, s, s, one); t = Tanh(n); h = Mul(t, g); {HEAD}"
    first, last = layers_of(body, g=GAIN, s=SHIFT, one=np.ones(5, np.float32), **PLAIN)
    np.testing.assert_allclose(first.weights, W * np.sign(ROWS), rtol=1e-5)
    np.testing.assert_allclose(last.weights, V * np.sign(GAIN), rtol=1e-5)
    real = (noise(9, 4) @ W.T + B - SHIFT) * GAIN + SHIFT
    np.testing.assert_allclose(first.pre_activations, real, atol=1e-3)


def test_layer_before_a_trained_norm_is_read_as_it_is():
    norm = "n = BatchNormalization(a, g, s, s, g); h = Relu(n)"
    found = layers_of(
        f"m = MatMul(x, wt); a = Add(m, b); {norm}; {HEAD}", wt=W.T, g=GAIN**2, s=SHIFT, **PLAIN
    )
    assert_alike(found[:1], layers_of(f"{LAYER}; y = Relu(a)", w=W, b=B))


def test_scaling_of_observations_and_actions_stays_out_of_the_layers():
    body = "i = Div(x, d); a = Gemm<transB=1>(i, w, b); h = Tanh(a); o = Gemm<transB=1>(h, v, c)"
    first, last = layers_of(f"{body}; y = Mul(o, c)", d=(4,), **PLAIN)
    np.testing.assert_array_equal(first.weights, W)
    np.testing.assert_array_equal(last.weights, V)


def test_layer_that_is_also_read_elsewhere_stays_a_layer():
    body = f"{LAYER}; m = MatMul(a, q); h = Add(m, a); {HEAD}"
    assert len(layers_of(body, q=TURN, **PLAIN)) == 3


def test_thin_layers_with_a_huge_product_stay_apart():
    body, width = "a = MatMul(x, w); y = MatMul(a, v)", 10_000
    found = layers_of(body, f"float[1,{width}] x", noise(2, width), w=(width, 1), v=(1, width))
    assert len(found) == 2
