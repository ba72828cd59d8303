"""What a pickled module states is obeyed or refused, and never passed over."""

import pytest
import torch
from torch import nn

from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import spaces_of
from flare.core.policies.inference.weights_readings import WeightsReadings
from flare.core.policies.network import Network
from flare.core.policies.saved.torch_files import read_checkpoint
from flare.errors import PolicyFileError
from tests.core.policies.checkpoints import load
from tests.core.policies.layouts import saved
from tests.core.policies.models import CPU


def test_an_activation_that_is_used_twice_keeps_its_slope():
    act = nn.LeakyReLU(0.2)
    net = nn.Sequential(nn.Linear(4, 8), act, nn.Linear(8, 8), act, nn.Linear(8, 2))
    readings = WeightsReadings(
        read_checkpoint(saved(net)), None, spaces_of(resolve_profile("CartPole"))
    )
    network = Network(readings.graph(next(iter(readings.options({}))).choices), CPU)
    states = torch.linspace(-3, 3, 40).reshape(10, 4)
    torch.testing.assert_close(network.scores(states), net(states).detach())


@pytest.mark.parametrize(
    ("options", "after", "words"),
    [
        ({"padding_mode": "reflect"}, nn.ReLU(), "padding that is not zeros"),
        ({"dilation": 2}, nn.ReLU(), "a dilation"),
        ({"padding": (0, 1)}, nn.ReLU(), "unequal axes"),
        ({}, nn.MaxPool2d(2, ceil_mode=True), "ceil_mode"),
        ({}, nn.Hardtanh(), "Hardtanh"),
    ],
)
def test_a_setting_that_no_reading_describes_is_refused(options, after, words):
    trunk = [nn.Conv2d(4, 4, 8, 4, **options), after, nn.Flatten()]
    features = nn.Sequential(*trunk)(torch.zeros(1, 4, 84, 84)).shape[1]
    with pytest.raises(PolicyFileError, match=words):
        load(saved(nn.Sequential(*trunk, nn.Linear(features, 6))), "Pong")


def test_a_norm_without_weights_is_refused():
    norm = nn.LayerNorm(8, elementwise_affine=False)
    with pytest.raises(PolicyFileError, match="LayerNorm"):
        load(saved(nn.Sequential(nn.Linear(4, 8), norm, nn.ReLU(), nn.Linear(8, 2))))


@pytest.mark.parametrize(
    ("norm", "is_read"),
    [(nn.LayerNorm(8), True), (nn.RMSNorm(8), False), (nn.LayerNorm(8, bias=False), False)],
)
def test_a_norm_that_the_reading_leaves_out_draws_a_caution(norm, is_read):
    net = nn.Sequential(nn.Linear(4, 8), norm, nn.ReLU(), nn.Linear(8, 2))
    contents, spaces = (
        read_checkpoint(saved(net.state_dict())),
        spaces_of(resolve_profile("CartPole")),
    )
    assert WeightsReadings(contents, None, spaces).doubts == (
        () if is_read else ("unread_normalisation",)
    )
