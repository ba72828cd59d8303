"""Continuous control with a simulator, on agents that Stable-Baselines3 trained."""

import pytest
import torch

from flare.app.agent_api import create_agent_api
from flare.app.serving import answering, listen, url_of
from flare.client import JobError
from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import spaces_of
from flare.core.policies.loading import load_network
from tests.app.harness import Party

ENV = "Hopper"


@pytest.fixture(scope="module")
def agent(shared):
    return lambda name, family=1: shared / f"agents/families/hopper/{family}/{name}.onnx"


@pytest.fixture(scope="module")
def verdict(service, agent):
    pytest.importorskip("mujoco")
    party = Party(service, "owner")
    client = party.client
    policy_id = client.add_policy(agent("owner"), env=ENV)["id"]

    def of(add, where):
        suspect = getattr(client, add)(where, policy_id=policy_id)
        return client.verify(policy_id, suspect["id"])["finding"]["verdict"]

    yield of
    party.close()


def test_a_fine_tuned_file_matches_and_a_stranger_is_cleared(verdict, agent, fixed_chance):
    assert verdict("add_suspect", agent("tuned-50")) == "match"
    assert verdict("add_suspect", agent("owner", family=2)) == "no_match"


def test_a_distilled_copy_is_caught_through_the_open_inference_protocol(verdict, agent):
    profile, data = resolve_profile(ENV), agent("distilled").read_bytes()
    network = load_network(data, profile, name="", device=torch.device("cpu"))
    spaces = spaces_of(profile)
    api = create_agent_api(network, spaces.shape, spaces.actions, name="agent", token=None)
    with listen("127.0.0.1", 0) as listener, answering(api, listener):
        address = f"{url_of('127.0.0.1', listener)}/v2/models/agent"
        assert verdict("add_remote_suspect", address) == "match"


def test_a_pool_admits_strangers_and_refuses_a_copy_of_one(admin, agent):
    pytest.importorskip("mujoco")

    def offer(file):
        return admin.client.wait(admin.client.add_pool_agent(file, env=ENV)["job"]["id"])[
            "subject_id"
        ]

    members = [offer(agent("owner", family)) for family in (3, 4)]
    try:
        with pytest.raises(JobError, match="copy"):
            offer(agent("tuned-10", family=3))
    finally:
        for member in members:
            admin.client.remove_pool_agent(member)
