import numpy as np
import torch
from torch.nn.functional import unfold

from flare.core.attacks.weights import rescale
from flare.core.policies.affine_layers import affine_layers, edited_outputs
from flare.core.policies.network import Network
from tests.core.attacks.test_weights import build
from tests.core.policies.models import CPU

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
    ("j = Gemm i w4", {"transB": 1}),
)
NETWORK = Network(GRAPH, CPU)
STATES = np.random.default_rng(0).standard_normal((9, 2, 5, 5), dtype=np.float32)


def test_weights_and_bias_give_the_pre_activations():
    layers, batch = affine_layers(NETWORK, STATES), torch.tensor(STATES)
    assert [layer.activation for layer in layers] == ["Relu", "Tanh", None, None]
    patches = unfold(batch, 2).transpose(1, 2).flatten(0, 1)
    for layer, inputs in zip(layers, [patches, *NETWORK.run(batch, "ehi")], strict=True):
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
