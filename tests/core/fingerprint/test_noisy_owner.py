import numpy as np

from flare.core.envs.catalog import resolve_profile
from flare.core.fingerprint.procedure import claim_from_seed, examine
from flare.core.policies.network import Network
from flare.core.policies.noisy import SampledMode
from flare.core.pool.agents import shipped_pool
from flare.core.rl.inherited import with_noisy_layers
from flare.formats.results import Method, Verdict
from flare.rules.registry import decide
from tests.core.rl.runs import CPU


def test_a_sampled_copy_of_a_noisy_owner_is_a_match_and_a_noisy_stranger_is_not():
    pool = shipped_pool(resolve_profile("LunarLander"), CPU)
    noisy = [Network(with_noisy_layers(agent.network.graph), CPU) for agent in pool.agents[:2]]
    claim = claim_from_seed(noisy[0], pool, method=Method.KEYED, seed=0)
    transcripts = [
        examine(
            SampledMode(network, np.random.default_rng(0)),
            claim,
            pool,
            suspect_digest=network.graph.digest,
            nonce=0,
        )
        for network in noisy
    ]
    copy, stranger = (decide(transcript).verdict for transcript in transcripts)
    assert transcripts[0].settled < 1
    assert copy is Verdict.MATCH
    assert stranger is not Verdict.MATCH
