import numpy as np
import pytest
import torch

from flare.core.attacks.weights import add_noise, permute, prune, quantise
from flare.core.policies.graph import Graph, Node
from flare.core.policies.network import Network
from flare.errors import FlareError

rng = np.random.default_rng


def build(input_shape, shapes, *lines):
    """Each line is ("output = Op input...", attributes)."""
    nodes = []
    for text, attributes in lines:
        output, _, op, *inputs = text.split()
        nodes.append(Node(op=op, inputs=inputs, outputs=[output], attributes=attributes))
    draws = rng(0)
    tensors = {k: draws.normal(size=shape).astype(np.float32) for k, shape in shapes.items()}
    return Graph(tuple(nodes), tensors, "x", input_shape, output)


def convolutional():
    return build(
        (2, 9, 9),
        {"w1": (5, 2, 2, 2), "b1": (5,), "w2": (4, 5, 2, 2), "w3": (36, 7), "b3": (7,)}
        | {"w4": (3, 7), "b4": (3,)},
        ("a = Conv x w1 b1", {}),
        ("b = MaxPool a", {"kernel_shape": (2, 2), "strides": (2, 2)}),
        ("c = Conv b w2", {}),
        ("d = Transpose c", {"perm": (0, 2, 3, 1)}),
        ("e = Flatten d", {}),
        ("f = MatMul e w3", {}),
        ("g = Add f b3", {}),
        ("h = Relu g", {}),
        ("i = Gemm h w4 b4", {"transB": 1}),
    )


def dueling():
    return build(
        (4,),
        {"w1": (4, 6), "w2": (6, 3), "w3": (6, 1)},
        ("a = Gemm x w1", {}),
        ("b = Tanh a", {}),
        ("c = Gemm b w2", {}),
        ("d = Gemm b w3", {}),
        ("e = Add c d", {}),
    )


def residual():
    return build(
        (4,),
        {"w1": (4, 6), "w2": (6, 5), "w3": (5, 6), "w4": (6, 3)},
        ("a = Gemm x w1", {}),
        ("b = Gemm a w2", {}),
        ("c = Gemm b w3", {}),
        ("d = Add a c", {}),
        ("e = Gemm d w4", {}),
    )


@pytest.mark.parametrize(
    ("make", "untouched"), [(convolutional, {"b4"}), (dueling, set()), (residual, {"w1", "w4"})]
)
def test_permuted_units_compute_the_same_function(make, untouched):
    graph = make()
    copy = permute(graph, rng=rng(1))
    inputs = torch.from_numpy(rng(2).normal(size=(8, *graph.input_shape)))
    scores = (Network(g, torch.device("cpu")).scores(inputs) for g in (graph, copy))
    torch.testing.assert_close(*scores, atol=1e-3, rtol=1e-4)
    assert {k for k, v in graph.tensors.items() if np.array_equal(v, copy.tensors[k])} == untouched


def test_a_network_with_no_hidden_units_cannot_be_permuted():
    with pytest.raises(FlareError, match="no hidden layer"):
        permute(build((4,), {"w": (4, 3)}, ("a = Gemm x w", {})), rng=rng(0))


@pytest.mark.parametrize("share", [0, 0.25, 0.9, 1])
def test_pruning_zeroes_its_share_of_weights_and_no_bias(share):
    tensors = prune(convolutional(), share=share).tensors
    weights = np.concatenate([v.ravel() for k, v in tensors.items() if k.startswith("w")])
    assert (weights == 0).sum() == round(share * len(weights))
    assert all(v.all() for k, v in tensors.items() if k.startswith("b"))


def test_a_layer_scaled_down_is_pruned_first():
    graph = dueling()
    graph.tensors["w2"] *= 0.001
    tensors = prune(graph, share=18 / 48).tensors
    assert [bool(tensors[name].all()) for name in ("w1", "w3")] == [True, True]
    assert not tensors["w2"].any()


@pytest.mark.parametrize("bits", [3, 8])
def test_quantised_weights_are_the_nearest_of_few_levels(bits):
    before, after = (
        convolutional().tensors["w3"],
        quantise(convolutional(), bits=bits).tensors["w3"],
    )
    assert len(np.unique(after)) < 2**bits
    assert np.abs(after - before).max() <= np.abs(before).max() / (2**bits - 2) + 1e-6


def test_noise_follows_each_layers_own_spread():
    graph = convolutional()
    graph.tensors["w3"] *= 100
    copy = add_noise(graph, strength=0.1, rng=rng(0))
    for name in "w2", "w3":
        added = copy.tensors[name] - graph.tensors[name]
        assert added.std() / graph.tensors[name].std() == pytest.approx(0.1, rel=0.2)
