"""An independent agent's owner claims the victim, with masks made to transfer. FLARE §4.3.3."""

from collections.abc import Iterator
from dataclasses import replace

from flare.core.experiments import published as paper
from flare.core.experiments.attacks.false_claims import forge, most_alike
from flare.core.experiments.published import column_of, published
from flare.core.experiments.study import Row
from flare.core.experiments.trials import Trials, flare_columns, keyed_columns
from flare.core.experiments.victims import Victim
from flare.core.fingerprint.inspection import find_fault
from flare.core.fingerprint.sets import BOUND, FingerprintSet
from flare.core.policies.native import identity_of
from flare.core.rl.states import watch
from flare.core.seeds import stream
from flare.evidence.encoding import sha256_hex
from flare.formats.results import Method


def false_claims(trials: Trials) -> Iterator[Row]:
    """Each verdict is the one with no check. The next columns say which check stops the claim."""
    study, victim = trials.study, trials.victim
    agents = {**victim.strangers, **{agent.name: agent.network for agent in victim.pool.references}}
    states = watch(victim.network, study.profile, stream(study.seed, "choosing the accuser"))
    name = most_alike(agents, victim.network, states)
    pool = victim.pool.without([agents[name].graph.digest])
    accuser = Trials(study, Victim(name, agents[name], victim.algorithm, pool, {}, victim.files))
    for epsilon in trials.scale.claim_epsilons:
        row = trials.heading(accuser=name, epsilon=epsilon)
        flare, keyed = (
            _forged(accuser, method, epsilon) for method in (Method.FLARE, Method.KEYED)
        )
        # The states serve every ε. The answers to them do not.
        claim = accuser.claim(keyed)
        claims = accuser.claim(flare), replace(claim, queries=replace(claim.queries, answers={}))
        row["over_bound"] = keyed.summary().bound > BOUND
        row |= flare_columns(accuser.finding(trials.itself, claims[0]))
        row["flare_drives_a_control"] = _is_refused(accuser, flare)
        row |= keyed_columns(accuser.finding(trials.itself, claims[1]))
        row["keyed_drives_a_control"] = _is_refused(accuser, keyed)
        column = column_of(epsilon, paper.CLAIM_EPSILONS)
        yield row | {"paper_aa": published(paper.CLAIM_AA, study.profile, victim.algorithm, column)}


def _forged(accuser: Trials, method: Method, epsilon: float) -> FingerprintSet:
    study, network, settings = accuser.study, accuser.victim.network, accuser.flare_settings
    study.stage(f"forging {method} masks")
    data = study.remember(
        ("forged", identity_of(network.graph), method, epsilon, settings),
        lambda: forge(
            network, study.profile, method, epsilon, settings, seed=study.seed
        ).to_bytes(),
    )
    return FingerprintSet.from_bytes(data)


def _is_refused(accuser: Trials, forged: FingerprintSet) -> bool:
    """By the trial on the controls that the service gives to every set that an owner made."""
    study, party = accuser.study, accuser.victim
    rng, progress = stream(study.seed, "inspection"), study.stage("trying the controls")
    found = study.figures(
        ("inspection", accuser.identity, sha256_hex(forged.to_bytes())),
        lambda: {"fault": find_fault(forged, party.network, party.pool, rng, 0, progress)},
    )
    return found["fault"] is not None
