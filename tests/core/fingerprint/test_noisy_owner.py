import numpy as np

from flare.core.envs.catalog import resolve_profile
from flare.core.envs.task import open_task
from flare.core.fingerprint.claim import claim_from_seed
from flare.core.fingerprint.suspects import Suspect
from flare.core.fingerprint.verification import verify
from flare.core.policies.network import Network
from flare.core.policies.noisy import SampledMode
from flare.core.pool.agents import shipped_pool
from flare.core.rl.inherited import with_noisy_layers
from flare.formats.results import Method, Verdict
from tests.core.rl.runs import CPU


def test_a_sampled_copy_of_a_noisy_owner_is_a_match_and_a_noisy_stranger_is_not():
    pool = shipped_pool(resolve_profile("LunarLander"), CPU)
    noisy = [Network(with_noisy_layers(agent.network.graph), CPU) for agent in pool.agents[:2]]
    claim = claim_from_seed(noisy[0], open_task(pool.profile), pool, method=Method.KEYED, seed=0)
    copy, stranger = (
        verify(claim, Suspect(SampledMode(network, np.random.default_rng(0)), network), nonce=0)
        for network in noisy
    )
    assert copy.transcript.settled < 1
    assert copy.finding.verdict is Verdict.MATCH
    assert stranger.finding.verdict is not Verdict.MATCH
