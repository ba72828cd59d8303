"""An independent agent's owner claims the victim, with masks made to transfer. FLARE §4.3.3."""

from collections.abc import Iterator
from dataclasses import replace

from flare.core.attacks.false_claims import forge, likest
from flare.core.experiments import published as paper
from flare.core.experiments.context import Row
from flare.core.experiments.published import column_of, published
from flare.core.experiments.trials import Lab, flare_columns, keyed_columns
from flare.core.experiments.victims import Victim
from flare.core.fingerprint.inspection import find_fault
from flare.core.fingerprint.sets import BOUND, FingerprintSet
from flare.core.policies.native import identity_of
from flare.core.rl.states import watch
from flare.core.seeds import stream
from flare.evidence.encoding import sha256_hex
from flare.formats.results import Method


def false_claims(lab: Lab) -> Iterator[Row]:
    """Each verdict is the one with no check. The next columns say which check stops the claim."""
    desk, victim = lab.desk, lab.victim
    agents = {**victim.strangers, **{agent.name: agent.network for agent in victim.pool.references}}
    states = watch(victim.network, desk.profile, stream(desk.seed, "choosing the accuser"))
    name = likest(agents, victim.network, states)
    pool = victim.pool.without([agents[name].graph.digest])
    accuser = Lab(desk, Victim(name, agents[name], victim.algorithm, pool, {}))
    for epsilon in lab.scale.claim_epsilons:
        row = lab.heading(accuser=name, epsilon=epsilon)
        flare, keyed = (
            _forged(accuser, method, epsilon) for method in (Method.FLARE, Method.KEYED)
        )
        # The states serve every ε. The answers to them do not.
        claim = accuser.claim(keyed)
        claims = accuser.claim(flare), replace(claim, queries=replace(claim.queries, answers={}))
        row["over_bound"] = keyed.summary().bound > BOUND
        row |= flare_columns(accuser.finding(lab.itself, claims[0]))
        row["flare_drives_a_control"] = _is_refused(accuser, flare)
        row |= keyed_columns(accuser.finding(lab.itself, claims[1]))
        row["keyed_drives_a_control"] = _is_refused(accuser, keyed)
        column = column_of(epsilon, paper.CLAIM_EPSILONS)
        yield row | {"paper_aa": published(paper.CLAIM_AA, desk.profile, victim.algorithm, column)}


def _forged(accuser: Lab, method: Method, epsilon: float) -> FingerprintSet:
    desk, network, settings = accuser.desk, accuser.victim.network, accuser.flare_settings
    desk.stage(f"forging {method} masks")
    data = desk.remember(
        ("forged", identity_of(network.graph), method, epsilon, settings),
        lambda: forge(network, desk.profile, method, epsilon, settings, seed=desk.seed).to_bytes(),
    )
    return FingerprintSet.from_bytes(data)


def _is_refused(accuser: Lab, forged: FingerprintSet) -> bool:
    """By the trial on the controls that the service gives to every set that an owner made."""
    desk, party = accuser.desk, accuser.victim
    rng, progress = stream(desk.seed, "inspection"), desk.stage("trying the controls")
    found = desk.figures(
        ("inspection", accuser.identity, sha256_hex(forged.to_bytes())),
        lambda: {"fault": find_fault(forged, party.network, party.pool, rng, 0, progress)},
    )
    return found["fault"] is not None
