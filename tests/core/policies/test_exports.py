"""Policies as exporters really write them."""

import io

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical

from tests.core.policies.models import model, network, noise, peer_outputs

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)


class Agent(nn.Module):
    def __init__(self, ending, *, channels_last=False):
        super().__init__()
        self.ending, self.channels_last = ending, channels_last
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.conv = nn.Conv2d(4, 3, 8, 8)
            self.actor, self.critic = nn.Linear(48, 5), nn.Linear(48, 1)

    def heads(self, frames):
        features = self.conv(frames.float() / 255).relu().reshape(frames.shape[0], -1)
        return self.actor(features), self.critic(features)

    def forward(self, frames):
        return self.ending(
            *self.heads(frames.permute(0, 3, 1, 2) if self.channels_last else frames)
        )


def like_stable_baselines(logits, value):
    distribution = Categorical(logits=logits)
    action = distribution.probs.argmax(1)
    return action.reshape(-1), value, distribution.log_prob(action)


def like_cleanrl(logits, value):
    distribution = Categorical(logits=logits)
    action = distribution.sample()
    return action, distribution.log_prob(action), distribution.entropy(), value


ENDINGS = {
    "logits": lambda logits, _: logits,
    "value first": lambda logits, value: (value.squeeze(1), logits),
    "softmax": lambda logits, value: (logits.softmax(1), value),
    "logits and their softmax": lambda logits, _: (logits, logits.log_softmax(1)),
    "argmax": lambda logits, _: logits.argmax(1).int(),
    "max": lambda logits, _: logits.max(1)[1],
    "multinomial": lambda logits, _: logits.softmax(1).multinomial(1),
    "probs": lambda logits, _: Categorical(probs=logits.softmax(1)).sample(),
    "gumbel": lambda logits, _: ((logits - (-torch.rand_like(logits).log()).log()) / 2).argmax(1),
    "stable-baselines3": like_stable_baselines,
    "cleanrl": like_cleanrl,
}
FRAMES = torch.tensor(np.random.default_rng(0).integers(256, size=(7, 4, 36, 36), dtype=np.uint8))


def exported(agent, example, **options):
    file = io.BytesIO()
    torch.onnx.export(agent.eval(), (example,), file, dynamo=False, input_names=["x"], **options)
    return network(file.getvalue())


def assert_same_logits_and_gradients(ours, agent):
    frames = FRAMES.float().requires_grad_()
    scores, logits = ours.scores(frames), agent.heads(frames)[0]
    torch.testing.assert_close(scores, logits)
    gradients = [torch.autograd.grad(x[:, 0].sum(), frames)[0] for x in (scores, logits)]
    torch.testing.assert_close(*gradients, atol=1e-9, rtol=1e-4)
    assert ours.act(FRAMES.numpy()).tolist() == logits.argmax(1).tolist()


@pytest.mark.parametrize("ending", ENDINGS)
def test_ending_is_cut_back_to_the_logits(ending):
    agent = Agent(ENDINGS[ending])
    assert_same_logits_and_gradients(exported(agent, FRAMES[:1].float()), agent)


@pytest.mark.parametrize("ending", ["logits", "stable-baselines3", "cleanrl"])
@pytest.mark.parametrize("options", [{}, {"dynamic_axes": {"x": {0: "n"}}}, {"opset_version": 11}])
def test_batch_of_the_export_does_not_matter(ending, options):
    agent = Agent(ENDINGS[ending])
    assert_same_logits_and_gradients(exported(agent, FRAMES[:3], **options), agent)


def test_byte_frames_with_channels_last_are_taken_channels_first():
    agent = Agent(ENDINGS["argmax"], channels_last=True)
    ours = exported(agent, FRAMES[:1].permute(0, 2, 3, 1))
    assert ours.graph.input_shape == (4, 36, 36)
    assert_same_logits_and_gradients(ours, agent)


def test_input_without_a_batch_axis_takes_a_batch():
    data, batch = model("y = MatMul(x, w)", "float[4] x", w=(4, 3)), noise(5, 4)
    scores = network(data).scores(torch.tensor(batch))
    np.testing.assert_allclose(scores, peer_outputs(data, batch), rtol=1e-5)


def test_output_named_as_scores_is_preferred():
    data = model("hidden = Relu(x); logits = Neg(x)", outputs="hidden logits")
    assert network(data).graph.output == "logits"


def test_constants_are_folded_into_the_weights():
    body = "a = Mul(sigma, eps); b = Add(mu, a); y = MatMul(x, b)"
    graph = network(model(body, sigma=(4, 2), eps=(4, 2), mu=(4, 2))).graph
    assert [node.op for node in graph.nodes] == ["MatMul"]
    assert list(graph.tensors) == ["b"]


def test_every_shared_agent_gives_onnxruntimes_outputs(shared):
    paths = sorted((shared / "agents").glob("*/*.onnx"))
    assert paths
    frames = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    frames[0] = 87
    for path in paths:
        data = path.read_bytes()
        ours, expected = network(data), peer_outputs(data, frames[:, None].astype(np.float32))
        rounding = 2e-5 * max(np.abs(expected).max(), 1)
        scores = ours.scores(torch.tensor(frames))
        np.testing.assert_allclose(scores, expected, rtol=0, atol=rounding, err_msg=path.name)
        assert ours.act(frames).tolist() == expected.argmax(1).tolist(), path.name
