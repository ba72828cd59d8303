"""Agents that can play, as torch modules, and the way to load what is saved of them."""

from pathlib import Path

import torch
from torch import nn

from flare.core.envs.catalog import resolve_profile
from flare.core.policies.loading import load_policy, read_policy
from tests.core.policies.layouts import mlp
from tests.core.policies.models import CPU

LANDERS = sorted((Path(__file__).parents[3] / "benchmarks/agents/LunarLander-v3").iterdir())[::2]
"""Two strangers that are in no pool. They did not begin from the same weights."""


def load(data, env="CartPole", *, profile=None, **given):
    return load_policy(data, resolve_profile(env, profile), name="agent", device=CPU, given=given)


def as_module(path):
    """One of our vector agents, a chain of tanh layers, with its statistics put into the first."""
    graph = read_policy(path.read_bytes(), name=path.name)
    arrays = [graph.tensors[name] for layer in graph.layers for name in layer.inputs[1:]]
    mean, deviation = (graph.tensors[node.inputs[1]].ravel() for node in graph.nodes[:2])
    arrays[0] = arrays[0].astype("float32") / deviation
    arrays[1] = arrays[1] - arrays[0] @ mean
    net = mlp(*graph.input_shape, *map(len, arrays[::2]), act=nn.Tanh)
    net.load_state_dict(dict(zip(net.state_dict(), map(torch.tensor, arrays), strict=True)))
    return net


def balancer(direction=(0.3, 1.0, 10.0, 2.0)):
    """It plays CartPole perfectly under ReLU and tanh alike."""
    net, way = mlp(4, 2, 2), torch.tensor(direction)
    weights = torch.stack([-way, way]), torch.full((2,), 0.01), torch.eye(2), torch.zeros(2)
    net.load_state_dict(dict(zip(net.state_dict(), weights, strict=True)))
    return net


def two_balancers():
    """Two networks that both play, but differently, with no name to tell which one acts."""
    return [balancer().state_dict(), balancer((0.1, 0.5, 2.0, 2.0)).state_dict()]
