"""Live models and checkpoints, from the client through the service to the evidence."""

import json
import time
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn
from typer.testing import CliRunner

from flare.cli import fingerprint
from flare.client import ApiError, Client
from flare.client._uploads import UploadTask, policy_bytes
from flare.errors import FlareError
from flare.evidence.envelope import Envelope
from flare.evidence.statements import Acceptance, Registration, Verdict
from tests.app.harness import ENV
from tests.core.policies.checkpoints import balancer, load, two_balancers
from tests.core.policies.layouts import Bag, saved
from tests.core.policies.models import noise


class Unusual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop, self.last = nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 2)

    def forward(self, x):
        return self.last(self.drop(x * self.first(x).sigmoid()))


def test_live_module_keeps_its_forward_and_is_left_as_it_was():
    module, batch = Unusual(), torch.tensor(noise(16, 4))
    loaded = load(policy_bytes(module, UploadTask(ENV)))
    assert module.training
    torch.testing.assert_close(loaded.network.scores(batch), module.eval()(batch))


def test_module_without_a_forward_goes_as_its_weights():
    assert load(policy_bytes(Bag(actor=balancer()), UploadTask(ENV))).format == "torch"


def test_live_model_brings_its_statistics(owner):
    env = VecNormalize(make_vec_env(ENV, seed=0))
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    suspect = owner.client.add_suspect(model, env=ENV)
    assert suspect["format"] == "stable-baselines3"
    assert suspect["reading"]["choices"]["statistics"] == "on"


def test_other_objects_are_refused():
    with pytest.raises(FlareError, match="ndarray is not a policy"):
        policy_bytes(np.zeros(3), UploadTask(ENV))


def test_reading_is_asked_for_registered_revealed_and_named_in_the_bundle(
    owner, tmp_path, fixed_chance
):
    client, file, kit = owner.client, tmp_path / "two.pt", tmp_path / "kit"
    file.write_bytes(saved(two_balancers()))
    with pytest.raises(ApiError, match="Say which is right"):
        client.add_policy(file, env=ENV)
    words = [str(file), "--env", ENV, "--out", str(kit), "--read", "head=0.2 activation=tanh"]
    CliRunner().invoke(fingerprint.app, words, catch_exceptions=False)
    registration = client.register_kit(kit)

    def reveal(activation):
        policy = client.add_policy(file, env=ENV, read={"head": "0.2", "activation": activation})
        client.wait(policy["job"]["id"])
        return client.reveal(registration["id"], kit, policy["id"])

    with pytest.raises(ApiError, match=r"read otherwise than registered.*activation=tanh"):
        reveal("relu")
    fingerprints = reveal("tanh")
    client.wait(fingerprints["job"]["id"])
    verification = owner.verify(fingerprints, client.add_suspect(saved(balancer()), env=ENV))
    assert verification["finding"]["verdict"] == "match"
    contents = json.loads(client.get_bundle(verification["id"]))["contents"]
    registered, accepted, verdict = (
        kind.read(Envelope.from_json(contents[kind.KIND]["envelope"]))
        for kind in (Registration, Acceptance, Verdict)
    )
    assert registered.policy.reading["activation"] == "tanh"
    assert accepted.suspect.policy.reading["activation"] == "relu"
    assert verdict.device == (torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu")


@pytest.fixture
def busy(monkeypatch):
    """A client whose server answers with the given refusals first. Also gives its waits."""

    def make(*refusals):
        replies, waits, keys = list(refusals), [], set()

        def send(_, request, **__):
            keys.add(request.headers["Idempotency-Key"])
            assert len(keys) == 1
            if not replies:
                return httpx.Response(200, json={"id": "job_1"})
            status, after = replies.pop(0)
            headers = {"Content-Type": "application/problem+json", "Retry-After": after}
            return httpx.Response(
                status, headers=headers, json={"status": status, "detail": "busy"}
            )

        monkeypatch.setattr(httpx.Client, "send", send)
        clock = SimpleNamespace(sleep=waits.append, time=time.time)
        monkeypatch.setattr("tenacity.nap.time", clock)
        return Client("http://127.0.0.1", "key"), waits

    return make


def test_busy_server_is_waited_out(busy):
    client, waits = busy((429, "3"), (503, "Thu, 01 Jan 1970 00:00:00 GMT"))
    assert (client.cancel_job("job_1"), waits) == ({"id": "job_1"}, [3, 0.1])


@pytest.mark.parametrize(
    ("refusals", "waited"),
    [([(429, "3600")], 0), ([(429, "1")] * 99, 8), ([(503, "soon")], 0), ([(409, "1")], 0)],
)
def test_waiting_is_bounded(busy, refusals, waited):
    client, waits = busy(*refusals)
    with pytest.raises(ApiError, match="busy"):
        client.cancel_job("job_1")
    assert sum(waits) == waited
