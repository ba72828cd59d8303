"""The structure alone, before any play, leads to the network that the author ran."""

import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import spaces_of
from flare.core.policies.inference.weights_readings import WeightsReadings
from flare.core.policies.network import Network
from flare.core.policies.saved.state_dicts import read_state_dict
from flare.core.policies.saved.torch_files import read_checkpoint
from tests.core.policies.layouts import LAYOUTS, Bag, mlp, saved
from tests.core.policies.models import CPU


def likeliest(contents, layout):
    """The first reading, but for what only play can tell: there the truth must be offered."""
    readings = WeightsReadings(contents, None, spaces_of(resolve_profile(layout.env)))
    offered = (o.choices for o in readings.options({}) if layout.open.items() <= o.choices.items())
    return Network(readings.graph(next(offered)), CPU)


def assert_same_scores(network, layout):
    shape, rng = (16, *network.graph.input_shape), np.random.default_rng(0)
    batch = rng.integers(256, size=shape) if len(shape) == 4 else 3 * rng.normal(size=shape)
    batch = torch.tensor(batch).float()
    with torch.no_grad():
        ours, theirs = network.scores(batch), layout.scores(batch)
    if torch.allclose(theirs.sum(1), torch.ones(1)):
        ours = ours.softmax(1)
    # An expectation over atoms is on a scale of our own.
    ours, theirs = ((x - x.mean()) / x.std() for x in (ours, theirs))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "stream"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_checkpoint_scores_as_its_author_did(name, is_zip):
    layout = LAYOUTS[name]()
    data = saved(layout.saved, _use_new_zipfile_serialization=is_zip)
    assert_same_scores(likeliest(read_checkpoint(data), layout), layout)


NESTED = (
    *("cleanrl_c51", "ikostrikov_with_statistics", "spinning_up_whole_module", "mario_tutorial"),
    *("compiled_parallel_with_optimiser", "bare_list_of_parameters"),
)


@pytest.mark.parametrize("name", [name for name in LAYOUTS if name not in NESTED])
def test_state_dict_survives_the_sorting_of_safetensors(name):
    layout = LAYOUTS[name]()
    tensors = layout.saved if isinstance(layout.saved, dict) else layout.saved.state_dict()
    assert_same_scores(likeliest(read_state_dict(safetensors.torch.save(tensors)), layout), layout)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_pickle_of_a_module_and_its_statistics(protocol):
    layout = LAYOUTS["ikostrikov_with_statistics"]()
    contents = read_checkpoint(pickle.dumps(layout.saved, protocol))
    assert_same_scores(likeliest(contents, layout), layout)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_floats_and_strided_views_keep_their_values(dtype):
    weight = torch.arange(60.0).reshape(6, 10).to(dtype)[1:, ::2].t()
    for contents in (
        read_checkpoint(saved({"w": weight})),
        read_state_dict(safetensors.torch.save({"w": weight.contiguous()})),
    ):
        assert contents.arrays["w"].tolist() == weight.tolist()


@pytest.mark.parametrize("name", ["kaixhin_rainbow", "lapan_noisy_dqn", "pfrl_rainbow"])
def test_noisy_layers_keep_their_sigmas(name):
    layout = LAYOUTS[name]()
    graph = likeliest(read_checkpoint(saved(layout.saved)), layout).graph
    dense = [layer for layer in graph.layers if layer.op == "Gemm"]
    assert graph.sigmas.keys() == {name for layer in dense for name in layer.inputs[1:]}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_weights_that_torch_keeps_in_parts(norm):
    net = mlp(8, 16, 4)
    norm(net[0])(torch.ones(1, 8))
    layout = LAYOUTS["minimal_rl_ppo"]()._replace(scores=net.eval())
    assert_same_scores(likeliest(read_checkpoint(saved(net.state_dict())), layout), layout)


def test_module_that_shares_one_activation_object():
    act = nn.SiLU()
    net = nn.Sequential(nn.Linear(8, 9), act, nn.Dropout(), nn.Linear(9, 9), act, nn.Linear(9, 4))
    layout = LAYOUTS["minimal_rl_ppo"]()._replace(scores=net.eval(), open={})
    assert_same_scores(likeliest(read_checkpoint(saved(Bag(net=net))), layout), layout)


def test_sequential_with_no_activation_between_two_layers_gets_none():
    net = nn.Sequential(nn.Linear(8, 9), nn.Tanh(), nn.Linear(9, 9), nn.Linear(9, 4))
    layout = LAYOUTS["minimal_rl_ppo"]()._replace(scores=net, open={})
    assert_same_scores(likeliest(read_checkpoint(saved(net)), layout), layout)


def test_tensor_with_attributes_of_its_own_is_still_a_tensor():
    weight = torch.ones(2, 3)
    weight.note = "mine"
    assert read_checkpoint(saved({"w": weight})).arrays["w"].tolist() == weight.tolist()
