"""A small continuous task with no simulator."""

from io import BytesIO

import numpy as np

from flare.actions import Continuous
from flare.core.policies.graph import Graph, Node
from flare.core.policies.native import write_native

INPUTS, ACTIONS = 12, 3


def layers_of(seed, actions=ACTIONS):
    rng, sizes = np.random.default_rng(seed), [(INPUTS, 64), (64, 64), (64, actions)]
    first, second, last = (rng.normal(size=size) * 1.5 / size[0] ** 0.5 for size in sizes)
    # As training does, this adds weight along the directions in which the layer's inputs lie.
    second = (second + first.T @ rng.normal(0, 0.1, first.shape)) / 2
    return [weights.astype(np.float32) for weights in (first, second, last)]


def act(layers, observations):
    for weights in layers:
        observations = np.tanh(observations @ weights)
    return observations


def file_of(layers, limit=1):
    nodes, flow, size = [], "observation", layers[-1].shape[1]
    for n in range(len(layers)):
        nodes.append(Node(op="MatMul", inputs=(flow, f"w{n}"), outputs=(f"sum{n}",)))
        nodes.append(Node(op="Tanh", inputs=(f"sum{n}",), outputs=(flow := f"out{n}",)))
    tensors = {f"w{n}": weights for n, weights in enumerate(layers)}
    actions = Continuous.between([-limit] * size, [limit] * size)
    graph = Graph(tuple(nodes), tensors, "observation", (INPUTS,), flow, continuous=actions)
    return write_native(graph)


def recording(seed=0, count=2000, inputs=INPUTS):
    return np.random.default_rng(seed).normal(size=(count, inputs)).astype(np.float32)


def as_csv(observations):
    file = BytesIO()
    np.savetxt(file, observations, delimiter=",")
    return file.getvalue()


LAYERS = layers_of(1)
OWNER = file_of(LAYERS)
ROUNDED = file_of([weights.round(2) for weights in LAYERS])
STRANGER = file_of(layers_of(2))
