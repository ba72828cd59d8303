"""Small networks in the layouts that public training code saves. The code here is our own.

Each gives what its authors pass to `torch.save`, and the function that scores an observation.
"""

import copy
import io
from argparse import Namespace
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import Conv2d, Linear, ModuleDict, ReLU, Sequential, Tanh
from torch.nn.functional import max_pool2d, relu
from torch.nn.utils import prune

LAYOUTS = {}
RELU = {"activation": "relu"}


class Layout(NamedTuple):
    saved: Any
    scores: Any
    env: str = "LunarLander"
    open: dict = {}  # noqa: RUF012
    """What only play can tell, since these weights are untrained."""


class Bag(nn.Module):
    """A module whose `forward` is somewhere else."""

    def __init__(self, **parts):
        super().__init__()
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, torch.Tensor) else part)


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def layout(make):
    def seeded():
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return make()

    LAYOUTS[make.__name__] = seeded
    return seeded


def mlp(*sizes, act=ReLU, last=False, dense=Linear):
    parts = [p for pair in zip(sizes, sizes[1:], strict=False) for p in (dense(*pair), act())]  # noqa: RUF007
    return Sequential(*(parts if last else parts[:-1]))


def through(x, *layers, act=relu):
    for layer in layers[:-1]:
        x = act(layer(x if isinstance(layer, Conv2d | Sequential) else x.flatten(1)))
    return layers[-1](x.flatten(1))


def nature():
    return [Conv2d(4, 4, 8, 4), Conv2d(4, 8, 4, 2), Conv2d(8, 8, 3)]


def trunk():
    return [part for conv in nature() for part in (conv, ReLU())]


def noisy(weight, bias, sigma_weight, sigma_bias, noise=None):
    def make(inputs, outputs):
        plain = Linear(inputs, outputs)
        parts = {weight: plain.weight.data, bias: plain.bias.data}
        parts |= {sigma_weight: torch.rand(outputs, inputs), sigma_bias: torch.rand(outputs)}
        layer = Bag(**parts)
        if noise:
            layer.register_buffer(noise, torch.randn(outputs, inputs))
        layer.forward = plain.forward
        return layer

    return make


def expectation(logits):
    return (logits.softmax(2) * torch.linspace(-100, 100, logits.shape[2])).sum(2)


def dueling_atoms(values, advantages, actions):
    advantages = advantages.unflatten(1, (actions, -1))
    return expectation(values[:, None] + advantages - advantages.mean(1, keepdim=True))


@layout
def cleanrl_ppo():
    net = Bag(critic=mlp(8, 16, 16, 1, act=Tanh), actor=mlp(8, 16, 16, 4, act=Tanh))
    return Layout(net.state_dict(), net.actor, open={"activation": "tanh"})


@layout
def cleanrl_ppo_atari():
    body = Sequential(*trunk(), nn.Flatten(), Linear(392, 16), ReLU())
    net = Bag(network=body, actor=Linear(16, 6), critic=Linear(16, 1))
    return Layout(net.state_dict(), lambda x: net.actor(body(x / 255)), "Pong")


@layout
def cleanrl_c51():
    net = Bag(network=mlp(8, 12, 10, 4 * 11))
    net.register_buffer("atoms", torch.linspace(-100, 100, 11))
    file = {"model_weights": net.state_dict(), "args": {"n_atoms": 11, "env_id": "LunarLander-v2"}}
    return Layout(file, lambda x: expectation(net.network(x).unflatten(1, (4, 11))))


@layout
def cleanrl_pqn():
    norms = nn.LayerNorm(12), nn.LayerNorm(12)
    for norm in norms:
        nn.init.normal_(norm.weight)
    parts = Linear(8, 12), norms[0], ReLU(), Linear(12, 12), norms[1], ReLU(), Linear(12, 4)
    return Layout(Bag(network=Sequential(*parts)).state_dict(), Sequential(*parts))


@layout
def tianshou_dueling():
    def wrapped(*sizes, last=False):
        return Bag(model=mlp(*sizes, last=last))

    net = Bag(model=wrapped(8, 16, 16, last=True), Q=wrapped(16, 16, 4), V=wrapped(16, 16, 1))
    old = copy.deepcopy(net)
    nn.init.normal_(old.Q.model[0].weight)
    return Layout(
        Bag(model=net, model_old=old).state_dict(), Sequential(net.model.model, net.Q.model)
    )


@layout
def tianshou_discrete_sac():
    def part():
        return Bag(preprocess=Bag(model=mlp(8, 16, 16, last=True)), last=Bag(model=mlp(16, 4)))

    net = Bag(critic1=part(), critic1_old=part(), critic2=part(), actor=part())
    return Layout(net.state_dict(), Sequential(net.actor.preprocess.model, net.actor.last.model))


class RunningMeanStd:
    def __init__(self):
        self.mean, self.var, self.count = np.linspace(-1, 1, 8), np.linspace(0.01, 2, 8), 9.0


@layout
def ikostrikov_with_statistics():
    actor, critic = (mlp(8, 16, 16, act=Tanh, last=True) for _ in range(2))
    base = Bag(actor=actor, critic=critic, critic_linear=Linear(16, 1))
    net, rms = Bag(base=base, dist=Bag(linear=Linear(16, 4))), RunningMeanStd()

    def scores(x):
        normal = np.clip((x.numpy() - rms.mean) / np.sqrt(rms.var + 1e-8), -10, 10)
        return net.dist.linear(actor(torch.tensor(normal).float()))

    return Layout([net, rms], scores)


@layout
def flare_dqn():
    convs = nature()
    net = Bag(
        cnn_layer=Bag(conv1=convs[0], conv2=convs[1], conv3=convs[2]),
        action_fc=Linear(392, 16),
        state_value_fc=Linear(392, 16),
        action_value=Linear(16, 6),
        state_value=Linear(16, 1),
    )
    chain = *convs, net.action_fc, net.action_value
    return Layout(net.state_dict(), lambda x: through(x / 255, *chain), "Pong")


@layout
def kaixhin_rainbow():
    dense = noisy("weight_mu", "bias_mu", "weight_sigma", "bias_sigma", "weight_epsilon")
    convs = Sequential(Conv2d(4, 4, 5, 5), ReLU(), Conv2d(4, 8, 5, 5), ReLU())
    net = Bag(
        convs=convs,
        fc_h_v=dense(72, 16),
        fc_h_a=dense(72, 16),
        fc_z_v=dense(16, 51),
        fc_z_a=dense(16, 6 * 51),
    )

    def scores(x):
        x = convs(x / 255)
        streams = through(x, net.fc_h_v, net.fc_z_v), through(x, net.fc_h_a, net.fc_z_a)
        return dueling_atoms(*streams, 6)

    return Layout(net.state_dict(), scores, "Pong", {"strides": "5,5"})


@layout
def lapan_noisy_dqn():
    dense = noisy("weight", "bias", "sigma_weight", "sigma_bias", "epsilon_weight")
    net = Bag(conv=Sequential(*trunk()), fc=mlp(392, 16, 6, dense=dense))
    return Layout(net.state_dict(), lambda x: net.fc(net.conv(x / 255).flatten(1)), "Pong")


@layout
def pfrl_rainbow():
    def dense(*sizes):
        return Bag(mu=Linear(*sizes), sigma=Linear(*sizes))

    net = Bag(
        conv_layers=nn.ModuleList(nature()),
        main_stream=dense(392, 32),
        a_stream=dense(16, 6 * 11),
        v_stream=dense(16, 11),
    )

    def scores(x):
        first, second = relu(through(x / 255, *net.conv_layers, net.main_stream.mu)).chunk(2, 1)
        return dueling_atoms(net.v_stream.mu(second), net.a_stream.mu(first), 6)

    return Layout(net.state_dict(), scores, "Pong")


@layout
def toshikwa_qrdqn():
    body = Sequential(*trunk(), nn.Flatten())
    net = Bag(
        dqn_net=Bag(net=body), advantage_net=mlp(392, 16, 6 * 8), baseline_net=mlp(392, 16, 8)
    )

    def scores(x):
        return net.advantage_net(body(x / 255)).unflatten(1, (8, 6)).mean(1)

    return Layout(net.state_dict(), scores, "Pong", {"outputs": "quantiles_first"})


@layout
def barhate_ppo():
    actor = Sequential(*mlp(8, 16, 16, 4, act=Tanh), nn.Softmax(-1))
    net = Bag(affine=Linear(8, 16), action_layer=actor, value_layer=mlp(8, 16, 16, 1, act=Tanh))
    return Layout(net.state_dict(), actor, open={"activation": "tanh"})


@layout
def pytorch_examples_actor_critic():
    net = Bag(affine1=Linear(8, 16), action_head=Linear(16, 4), value_head=Linear(16, 1))
    return Layout(net.state_dict(), lambda x: through(x, net.affine1, net.action_head), open=RELU)


@layout
def minimal_rl_ppo():
    net = Bag(fc1=Linear(8, 16), fc_pi=Linear(16, 4), fc_v=Linear(16, 1))
    return Layout(net.state_dict(), lambda x: through(x, net.fc1, net.fc_pi), open=RELU)


@layout
def spinning_up_whole_module():
    pi = Bag(logits_net=Sequential(*mlp(8, 16, 16, 4, act=nn.ELU), nn.Identity()))
    return Layout(Bag(pi=pi, v=Bag(v_net=mlp(8, 16, 16, 1))), pi.logits_net)


@layout
def michaux_batch_norm():
    parts = OrderedDict()
    for number, conv in enumerate(nature(), 1):
        norm = nn.BatchNorm2d(conv.out_channels).eval()
        norm.running_mean.normal_(0, 0.1), norm.running_var.uniform_(0.1, 1)
        parts |= {f"conv{number}": conv, f"bn{number}": norm}
    net, layers = Bag(**parts, fc4=Linear(392, 16), head=Linear(16, 6)), list(parts.values())
    blocks = [Sequential(*layers[at : at + 2]) for at in (0, 2, 4)]
    return Layout(net, lambda x: through(x / 255, *blocks, net.fc4, net.head), "Pong")


@layout
def mario_tutorial():
    target, online = (Sequential(*trunk(), nn.Flatten(), *mlp(392, 16, 6)) for _ in range(2))
    file = {"model": Bag(online=online, target=target).state_dict(), "exploration_rate": 0.1}
    return Layout(file, lambda x: online(x / 255), "Pong")


@layout
def procgen_impala():
    def pair():
        return Bag(conv0=Conv2d(3, 3, 3, padding=1), conv1=Conv2d(3, 3, 3, padding=1))

    def block(inputs):
        return Bag(conv=Conv2d(inputs, 3, 3, padding=1), res_block0=pair(), res_block1=pair())

    net = Bag(
        conv_seqs=nn.ModuleList(map(block, (4, 3, 3))),
        hidden_fc=Linear(3 * 11 * 11, 16),
        logits_fc=Linear(16, 6),
        value_fc=Linear(16, 1),
    )

    def scores(x):
        x = x / 255
        for seq in net.conv_seqs:
            x = max_pool2d(seq.conv(x), 3, 2, 1)
            for residual in (seq.res_block0, seq.res_block1):
                x = x + residual.conv1(relu(residual.conv0(relu(x))))
        return through(relu(x), net.hidden_fc, net.logits_fc)

    return Layout(net.state_dict(), scores, "Pong")


@layout
def four_small_strided_convolutions():
    convs = [Conv2d(inputs, 5, 3, 2, 1) for inputs in (4, 5, 5, 5)]
    heads = {"fc": Linear(180, 16), "critic_linear": Linear(16, 1), "actor_linear": Linear(16, 6)}
    net = Bag(**{f"conv{n}": conv for n, conv in enumerate(convs, 1)}, **heads)
    chain = *convs, net.fc, net.actor_linear
    return Layout(net.state_dict(), lambda x: through(x / 255, *chain), "Pong")


@layout
def pooled_convolutions():
    def block(inputs):
        return Conv2d(inputs, 5, 3, padding=1), ReLU(), nn.MaxPool2d(2)

    net = Sequential(*block(4), *block(5), *block(5), nn.Flatten(), *mlp(500, 16, 6))
    return Layout(net.state_dict(), lambda x: net(x / 255), "Pong")


@layout
def interleaved_dueling_streams():
    sizes = {"fc1": (8, 16), "fc2": (16, 16), "fc3_adv": (16, 16), "fc3_val": (16, 16)}
    sizes |= {"fc4_adv": (16, 4), "fc4_val": (16, 1)}
    net = Bag(**{name: Linear(*pair) for name, pair in sizes.items()})
    chain = net.fc1, net.fc2, net.fc3_adv, net.fc4_adv
    return Layout(net.state_dict(), lambda x: through(x, *chain), open=RELU)


@layout
def layers_named_by_words():
    names = {"input_layer": (8, 16), "hidden_layer": (16, 16), "output_layer": (16, 4)}
    net = Bag(**{name: Linear(*pair) for name, pair in names.items()})
    return Layout(net.state_dict(), lambda x: through(x, *net.children()), open=RELU)


@layout
def compiled_parallel_with_optimiser():
    net = mlp(8, 16, 16, 16, 16, 16, 16, 4, act=nn.LeakyReLU)
    optimiser = torch.optim.Adam(net.parameters())
    net(torch.ones(1, 8)).sum().backward()
    optimiser.step()
    file = {
        "target_net": mlp(8, 16, 16, 16, 16, 16, 16, 4).state_dict(),
        "optimizer": optimiser.state_dict(),
        "policy_net": {f"_orig_mod.module.{k}": v for k, v in net.state_dict().items()},
        "config": Namespace(activation="leaky_relu"),
        "rewards": [np.float64(n) for n in range(300)],
    }
    return Layout(file, net)


@layout
def pruned_in_place():
    net = ModuleDict({"layers": mlp(8, 16, 16, 4)})
    prune.l1_unstructured(net.layers[2], "weight", 0.5)
    return Layout(net.state_dict(), net.layers, open=RELU)


@layout
def bare_list_of_parameters():
    net = mlp(8, 16, 4)
    return Layout([p.detach().numpy() for p in net.parameters()], net)


@layout
def zhang_deep_rl():
    convs = nature()
    body = Bag(conv1=convs[0], conv2=convs[1], conv3=convs[2], fc4=Linear(392, 16))
    net = Bag(fc_action=Linear(16, 6), fc_critic=Linear(16, 1), phi_body=body)
    chain = *body.children(), net.fc_action
    return Layout(net.state_dict(), lambda x: through(x / 255, *chain), "Pong")
