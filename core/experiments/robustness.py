"""What a thief would have to do to one policy, and what that would cost."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from flare.core.attacks.catalog import apply_attacks, check_attacks
from flare.core.attacks.steps import split_attacks, steps_in
from flare.core.experiments.trials import Lab, TrialAgent, keyed_columns
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.errors import FlareError
from flare.formats.studies import AttackResult, Size
from flare.policy import Policy

_QUICK = (
    *("int8", "prune:0.3", "prune:0.7", "noise:0.3", "random:0.3", "sample"),
    *("round", "snap", "grid", "{algorithm}:{steps}", "noisy-dqn:{steps} + draw"),
)
_MORE = (
    *("blur", "fire:hold", "foresight", "finetune:gentle", "prune:0.5 + {algorithm}:{steps}"),
    *(
        "radial:{steps}",
        "distil:{long}",
        "informed:{steps}",
        "informed:{steps} + fire:random + snap",
    ),
)


def usual_attacks(lab: Lab) -> list[str]:
    """Those of the toolbox that fit this policy."""
    steps, fitting = lab.scale.thief_steps, []
    for pattern in _QUICK if lab.desk.size is Size.QUICK else (*_QUICK, *_MORE):
        attack = pattern.format(algorithm=lab.victim.algorithm, steps=steps, long=5 * steps)
        try:
            check_attacks(steps_in(attack), lab.desk.profile, lab.victim.network.graph)
        except FlareError:
            continue
        fitting.append(attack)
    return fitting


def try_attacks(lab: Lab, attacks: Sequence[str]) -> Iterator[AttackResult]:
    """Under the keyed method, with a throwaway key: no registered mask is spent on it."""
    for attack in attacks:
        check_attacks(steps_in(attack), lab.desk.profile, lab.victim.network.graph)
    for attack in attacks:
        changes, wrappers = split_attacks(steps_in(attack))
        copy = _changed(lab, changes, attack)
        suspect = TrialAgent(
            (identity_of(copy.graph), wrappers), cache(partial(_wrapped, lab, copy, wrappers))
        )
        found = lab.loss(suspect) | keyed_columns(lab.finding(suspect, lab.keyed))
        yield AttackResult(
            attack=attack,
            mean_return=found["return"],
            impact=found["impact"],
            verdict=found["keyed_verdict"],
            score=found["keyed_score"],
            mask_score=found["keyed_mask"],
        )


def _changed(lab: Lab, changes: list[str], attack: str) -> Network:
    desk, network = lab.desk, lab.victim.network
    folder = desk.store.folder if desk.store else None
    apply = partial(apply_attacks, checkpoints=folder, progress=desk.stage(attack))
    if not changes:
        return network
    return desk.network(
        ("attacked", identity_of(network.graph), changes),
        lambda: apply(changes, network, desk.profile, seed=desk.seed).network.graph,
    )


def _wrapped(lab: Lab, network: Network, wrappers: list[str]) -> Policy:
    return apply_attacks(wrappers, network, lab.desk.profile, seed=lab.desk.seed).policy
