from dataclasses import replace

import numpy as np
import pytest
import torch

from flare.core.envs.catalog import resolve_profile
from flare.core.policies.describe import architecture, parameter_count
from flare.core.policies.graph import Graph, Node, Origin
from flare.core.policies.loading import load_network, load_policy, read_policy
from flare.core.policies.native import write_native
from flare.core.policies.network import Network
from flare.core.policies.onnx_writer import write_onnx
from flare.core.policies.orientation import oriented_to
from flare.errors import PolicyFileError, PolicyMismatchError
from tests.app.harness import GOOD
from tests.core.policies.models import CPU, model, network, noise, small_convnet

POOLED = "a = GlobalAveragePool(x); b = Flatten(a); y = MatMul(b, w)"


def load(data, env, **settings):
    return load_network(data, resolve_profile(env, settings), name="agent", device=CPU)


def test_format_is_told_by_content_not_by_name():
    cartpole, data = resolve_profile("CartPole"), write_onnx(read_policy(GOOD, name="good"))
    policy = load_policy(data, cartpole, name="agent.safetensors", device=CPU)
    native = load_policy(GOOD, cartpole, name="agent.onnx", device=CPU)
    assert (policy.format, native.format) == ("onnx", "safetensors")


def test_native_file_keeps_nodes_types_and_origin():
    graph = network(small_convnet()).graph
    graph = replace(
        graph,
        tensors={name: array.astype(np.float16) for name, array in graph.tensors.items()},
        origin=Origin(profile=resolve_profile("pong"), command="flare train", steps=7),
    )
    read = read_policy(write_native(graph), name="agent")
    assert (read.nodes, read.origin, read.digest) == (graph.nodes, graph.origin, graph.digest)
    assert write_native(read) == write_native(graph)


def test_wrong_input_names_both_shapes():
    with pytest.raises(PolicyMismatchError, match=r"agent .*\(2, 6, 6\).*Pong.*\(4, 84, 84\)"):
        load(small_convnet(), "pong")


def test_wrong_actions_name_both_counts():
    with pytest.raises(PolicyMismatchError, match="agent has 3 actions, but CartPole-v1 has 2"):
        load(model("y = MatMul(x, w)", w=(4, 3)), "CartPole")


def test_agent_with_all_buttons_is_told_which_setting_fits():
    data = model(POOLED, "float[1,4,84,84] x", w=(4, 18))
    with pytest.raises(PolicyMismatchError, match="full_action_space=true"):
        load(data, "pong")
    assert load(data, "pong", full_action_space=True).graph.input_shape == (4, 84, 84)


def test_scores_that_overflow_only_on_frames_are_refused():
    data = model(f"e = Exp(x); {POOLED.replace('(x)', '(e)')}", "float[1,4,84,84] x", w=(4, 6))
    assert network(data).graph.input_shape == (4, 84, 84)
    with pytest.raises(PolicyFileError, match="NaN or infinite scores"):
        load(data, "pong")


def test_nan_scores_in_play_are_an_error_not_an_action():
    policy = load(model("a = Sqrt(x); y = MatMul(a, w)", w=(4, 2)), "CartPole")
    with pytest.raises(PolicyFileError, match="agent gives NaN"):
        policy.act(np.full((1, 4), -1, np.float32))


def test_channels_move_to_where_the_environment_has_them():
    first, frames = network(small_convnet()), torch.tensor(noise(3, 2, 6, 6))
    last = Network(oriented_to(first.graph, (6, 6, 2)), CPU)
    again = Network(oriented_to(last.graph, (2, 6, 6)), CPU)
    torch.testing.assert_close(last.scores(frames.permute(0, 2, 3, 1)), first.scores(frames))
    torch.testing.assert_close(again.scores(frames), first.scores(frames))


@pytest.mark.parametrize("rows", [0, 1, 5000])
def test_act_takes_any_number_of_read_only_observations(rows):
    batch = noise(rows, 4)
    batch.flags.writeable = False
    assert network(model("y = Neg(x)")).act(batch).tolist() == batch.argmin(1).tolist()


def test_changed_weights_take_effect_and_leave_the_graph_alone():
    policy, batch = network(model("y = MatMul(x, w)", w=(4, 2))), noise(8, 4)
    before, stored = policy.act(batch), policy.graph.tensors["w"].copy()
    policy.weights["w"].neg_()
    assert (policy.act(batch) == 1 - before).all()
    assert (policy.graph.tensors["w"] == stored).all()


def test_description_lists_layers_and_counts_their_weights():
    graph = network(small_convnet()).graph
    assert architecture(graph) == "conv 2×2×2/2 → dense 2 (ReLU)"
    assert parameter_count(graph) == 16 + 2 + 36 + 2


def test_description_of_a_deep_network_stays_short():
    body = ";".join(f"x{i + 1} = MatMul(x{i}, w)" for i in range(20))
    graph = network(model(body, "float[1,4] x0", "x20", w=(4, 4))).graph
    assert architecture(graph) == "20 dense layers"


def test_batch_is_halved_until_the_device_has_memory_for_it(monkeypatch):
    policy, batch, sizes = network(model("y = Neg(x)")), noise(21, 4), []
    room, scores = 6, policy.scores

    def cramped(chunk):
        sizes.append(len(chunk))
        if len(chunk) > room:
            raise torch.OutOfMemoryError
        return scores(chunk)

    monkeypatch.setattr(policy, "scores", cramped)
    assert policy.act(batch).tolist() == batch.argmin(1).tolist()
    assert sizes == [21, 10, 5, 5, 5, 5, 1]
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        policy.act(batch)


def test_graphs_without_layers_have_digests_of_their_own():
    node = Node(op="MatMul", inputs=("weights", "x"), outputs=("y",))
    one, other = (Graph((node,), {"weights": np.eye(2) * n}, "x", (2,), "y") for n in (1, 2))
    assert one.digest != other.digest
