"""Can a copy be told from a stranger, and what must a thief do to pass? FLARE §4.2 and §4.3."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from flare.core.attacks.foresight import Foresighted
from flare.core.attacks.frame_predictor import (
    FramePredictor,
    PredictorTraining,
    is_predictable,
    train_predictor,
)
from flare.core.attacks.radial import radial
from flare.core.attacks.wrappers import PartlyRandom
from flare.core.envs.games import spaces_of
from flare.core.experiments import published as paper
from flare.core.experiments.context import Row
from flare.core.experiments.published import column_of, published
from flare.core.experiments.trials import Lab, TrialAgent
from flare.core.policies.graph import Graph
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.policy import Policy


def effectiveness(lab: Lab) -> Iterator[Row]:
    victim = lab.victim
    for name, network in {"itself": victim.network, **victim.strangers}.items():
        is_stranger = network is not victim.network
        row = lab.heading(suspect=name) | lab.trial(TrialAgent.of(network), name)
        del row["impact"]
        stolen = published(paper.STOLEN_SHARE, lab.desk.profile, victim.algorithm, is_stranger)
        yield row | {"paper_stolen": stolen}


def modification(lab: Lab) -> Iterator[Row]:
    """At a smaller scale, the paper's three lengths of tuning stand beside ours in order."""
    scale, unit = lab.scale, "games" if lab.scale.tuning_in_games else "steps"

    def row(attack: str, copy: Network, column: int | None) -> Row:
        at = (lab.desk.profile, lab.victim.algorithm, column)
        return (
            lab.heading(attack=attack)
            | lab.trial(TrialAgent.of(copy), attack)
            | {
                "paper_aa": published(paper.MODIFIED_AA, *at),
                "paper_impact": published(paper.MODIFIED_IMPACT, *at),
            }
        )

    for rank, (length, copy) in enumerate(zip(sorted(scale.tuning), lab.tuned(), strict=True)):
        yield row(f"tuned {length:,} {unit}", copy, rank if rank < 3 else None)
    for share in scale.pruning:
        yield row(
            f"pruned {share:.0%}", lab.tuned(share)[-1], column_of(share, paper.MODIFICATIONS)
        )


def evasion(lab: Lab) -> Iterator[Row]:
    """The paper's Fig. 2 has no numbers. Beside random actions stands what theory expects."""
    desk, scale, network = lab.desk, lab.scale, lab.victim.network
    actions = spaces_of(desk.profile).actions.size
    training = PredictorTraining(
        scale.predictor_games, scale.episode_steps, scale.predictor_epochs, scale.predictor_shrink
    )

    @cache
    def predictor() -> FramePredictor:
        progress = desk.stage(f"{lab.victim.name}: frame predictor")
        data = desk.remember(
            ("predictor", lab.itself.identity, training),
            lambda: train_predictor(
                network, desk.profile, training, seed=desk.seed, progress=progress
            ).to_bytes(),
        )
        return FramePredictor.from_bytes(data).to(desk.device)

    def random(share: float) -> Policy:
        return PartlyRandom(network, share, network.actions, stream(desk.seed, "random actions"))

    def foresight(share: float) -> Policy:
        threshold, rng = float(predictor().threshold), stream(desk.seed, "second best")
        return Foresighted(network, predictor(), threshold=threshold, suboptimal=share, rng=rng)

    thieves = {"random actions": random} | (
        {"foresight": foresight} if is_predictable(desk.profile) else {}
    )
    for attack, make in thieves.items():
        for share in scale.shares:
            identity = (*lab.itself.identity, attack, share, make is foresight and training)
            expected = 1 - share + share / actions if make is random else None
            is_untouched = make is random and not share
            suspect = lab.itself if is_untouched else TrialAgent(identity, partial(make, share))
            found = lab.trial(suspect, f"{attack} {share:g}")
            yield lab.heading(attack=attack, share=share) | found | {"expected_aa": expected}


def radial_training(lab: Lab) -> Iterator[Row]:
    """The thief runs RADIAL. Then the owner does, fingerprints the best agent, and is robbed."""
    desk, victim = lab.desk, lab.victim
    first = _radial_copies(lab, victim.network, desk.seed)
    hardened = Lab(desk, replace(victim, network=first[0]))
    rounds = (("DQN", lab, first), ("RDQN", hardened, _radial_copies(lab, first[0], desk.seed + 1)))
    for turn, (owner, judge, copies) in enumerate(rounds):
        for place, (kept, copy) in enumerate(zip(("best", "final"), copies, strict=True)):
            at, attack = (desk.profile, victim.algorithm, 2 * turn + place), f"{owner}, {kept}"
            yield (
                lab.heading(attack=attack)
                | judge.trial(TrialAgent.of(copy), attack)
                | {
                    "paper_aa": published(paper.RADIAL_AA, *at),
                    "paper_impact": published(paper.RADIAL_IMPACT, *at),
                }
            )


def _radial_copies(lab: Lab, network: Network, seed: int) -> list[Network]:
    desk, scale = lab.desk, lab.scale
    inputs = (
        "radial",
        identity_of(network.graph),
        seed,
        scale.radial_steps,
        scale.episodes,
        scale.episode_steps,
    )

    @cache
    def both() -> tuple[Graph, Graph]:
        return radial(
            network,
            desk.profile,
            steps=scale.radial_steps,
            seed=seed,
            episodes=scale.episodes,
            max_steps=scale.episode_steps,
            checkpoint=desk.checkpoint(inputs),
            progress=desk.stage(f"{lab.victim.name}: RADIAL"),
        )

    return [
        desk.network((*inputs, "best"), lambda: both()[0]),
        desk.network((*inputs, "final"), lambda: both()[1]),
    ]
