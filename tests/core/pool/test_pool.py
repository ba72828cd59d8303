from dataclasses import replace

import pytest
import torch

from flare.core.attacks.catalog import apply_attacks
from flare.core.envs.catalog import VECTOR_TASKS, resolve_profile
from flare.core.fingerprint.pool_admission import admit
from flare.core.pool.agents import Agent, Pool, chosen_pool, shipped_pool
from flare.core.pool.roster import SHIPPED, shipped_members
from flare.errors import PoolError
from flare.formats.pool import MIN_CONTROLS, Role
from scripts.write_roster import members

CPU, CARTPOLE = torch.device("cpu"), resolve_profile("CartPole")


@pytest.fixture(scope="module")
def pool():
    return shipped_pool(CARTPOLE, CPU)


def copy_of(agent, *attacks):
    network = apply_attacks(attacks, agent.network, CARTPOLE, seed=0).network
    return Agent("newcomer", network, Role.CONTROL)


def test_the_roster_describes_the_files():
    profiles = [resolve_profile(env) for env in sorted(("Pong", *VECTOR_TASKS))]
    listed = [member for profile in profiles for member in shipped_members(profile)]
    assert listed == members()
    assert len({member.digest for member in listed}) == len(listed)
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 20e6


def test_pongs_pool():
    pong = shipped_members(resolve_profile("Pong"))
    assert len(pong) >= 12
    assert min(member.mean_return for member in pong) >= 15
    assert [m.role for m in pong if "network=nature" in m.command] == [Role.CONTROL] * 2


@pytest.mark.parametrize("env", VECTOR_TASKS)
def test_vector_pools_have_controls_to_spare(env):
    assert len(shipped_pool(resolve_profile(env), CPU).controls) >= MIN_CONTROLS + 2


def test_another_profile_has_no_pool():
    assert not shipped_members(resolve_profile("Pong", {"frame_skip": 2}))


def test_recorded_lineage_leaves_out_the_whole_family(pool):
    a, b, c, d = pool.agents[:4]
    family = (replace(c, parents=(b.digest,)), replace(b, parents=(a.digest, "gone")), a, d)
    for digest in (a.digest, c.digest, "gone"):
        assert Pool(CARTPOLE, family).without([digest, None]).agents == (d,)


def test_a_files_own_claim_of_lineage_leaves_nobody_out(pool):
    copy = copy_of(pool.agents[0], "int8")
    assert copy.network.graph.origin.parents == (pool.agents[0].digest,)
    assert pool.without([copy.digest]) == pool


def test_an_agent_serves_only_once(pool):
    network = pool.agents[0].network
    with pytest.raises(PoolError, match="control b has the same weights as the reference a"):
        chosen_pool(CARTPOLE, CPU, references={"a": network}, controls={"b": network})
    chosen = chosen_pool(CARTPOLE, CPU, references={"a": network}, controls={})
    assert [agent.name for agent in chosen.controls] == [agent.name for agent in pool.agents[1:]]


def test_an_independent_player_is_admitted(pool):
    assert admit(pool.agents[0], Pool(CARTPOLE, pool.agents[1:]), seed=0).can_play


@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize(
    ("attacks", "words"),
    [([], "duplicate"), (["permute", "int8"], "copy of cartpole-01"), (["prune:1"], "cannot play")],
)
def test_refusals(pool, size, attacks, words):
    with pytest.raises(PoolError, match=words):
        admit(copy_of(pool.agents[0], *attacks), Pool(CARTPOLE, pool.agents[:size]), seed=0)


def test_a_recorded_descendant_is_refused(pool):
    child = replace(pool.agents[0], parents=(pool.agents[1].digest,))
    with pytest.raises(PoolError, match="lineage ties it to cartpole-02"):
        admit(child, Pool(CARTPOLE, pool.agents[1:]), seed=0)
