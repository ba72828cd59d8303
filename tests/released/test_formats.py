"""Files that version 1 wrote. Never make them again."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
import torch

from flare.core.envs.catalog import resolve_profile
from flare.core.fingerprint.sets import FingerprintSet, secret_targets
from flare.core.policies.loading import load_network
from flare.core.pool.roster import shipped_members

V1 = Path(__file__).parent / "v1"


def test_a_policy_file_gives_the_same_scores():
    data, profile = (V1 / "policy.safetensors").read_bytes(), resolve_profile("CartPole")
    network = load_network(data, profile, name="policy", device=torch.device("cpu"))
    expected = torch.tensor([[-0.543319, 0.542650], [-0.257794, 0.257073]])
    torch.testing.assert_close(network.scores(torch.eye(4)[:2] / 10), expected)
    graph = network.graph
    assert graph.digest == "f9f8159be06b03bfa7f1f1740257ff6c620198bf4d18500596d8eb1eda33dc33"
    assert (graph.origin.steps, graph.origin.wrappers) == (16384, ("random:0.1",))
    assert len(graph.sigmas) == 4


@pytest.mark.parametrize(
    ("file", "choices", "scores", "digest"),
    [
        (
            "checkpoint.pt",
            {
                "layers": "model.fc1,model.fc2,model.advantage",
                **{"outputs": "scores", "activation": "relu", "norms": "before"},
            },
            [0.0812, 0.5264],
            "835d103d1fda1f928b5ade4bf0ac34f6004247a2b28625fd4e831fda357e77ae",
        ),
        (
            "policy.onnx",
            {},
            [0.1587, 0.2332],
            "346b8e9185c22cb5c2cffe49d6fe1311c20a7605793b1785eb206c19d7fdf33b",
        ),
    ],
)
def test_an_upload_and_its_stored_reading_give_the_same_network(file, choices, scores, digest):
    data, profile = (V1 / file).read_bytes(), resolve_profile("CartPole")
    network = load_network(data, profile, name=file, device=torch.device("cpu"), choices=choices)
    assert network.scores(torch.eye(4)[:1])[0].tolist() == pytest.approx(scores, abs=1e-4)
    assert network.graph.digest == digest


def test_a_fingerprint_set_opens_whole_and_its_key_gives_the_same_targets():
    data = (V1 / "fingerprint-set.safetensors").read_bytes()
    found = FingerprintSet.from_bytes(data)
    owner = next(m for m in shipped_members(resolve_profile("Pong")) if m.name == "pong-01")
    assert (found.key, found.owner_digest) == (bytes(range(32)), owner.digest)
    assert np.array_equal(found.targets, secret_targets(found.key, 0, 6))
    masks = hashlib.sha256(found.masks.tobytes()).hexdigest()
    assert masks == "e33e5a1aba8968198d5b252ed7de917808c6aa5bc88d22fc2ef5b0f7c105aca5"
    assert found.rule == FingerprintSet.from_bytes(found.to_bytes()).rule == "keyed/1"
