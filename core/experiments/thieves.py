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
from flare.core.experiments.measurements import LazySuspect
from flare.core.experiments.published import column_of, published
from flare.core.experiments.study import Row
from flare.core.experiments.trials import Trials
from flare.core.policies.graph import Graph
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.policy import Policy


def effectiveness(trials: Trials) -> Iterator[Row]:
    victim = trials.victim
    for name, network in {"itself": victim.network, **victim.strangers}.items():
        is_stranger = network is not victim.network
        row = trials.heading(suspect=name) | trials.trial(trials.suspect(network), name)
        del row["impact"]
        stolen = published(paper.STOLEN_SHARE, trials.study.profile, victim.algorithm, is_stranger)
        yield row | {"paper_stolen": stolen}


def modification(trials: Trials) -> Iterator[Row]:
    """At a smaller scale, the paper's three lengths of tuning stand beside ours in order."""
    scale, unit = trials.scale, "games" if trials.scale.tuning_in_games else "steps"

    def row(attack: str, copy: Network, column: int | None) -> Row:
        at = (trials.study.profile, trials.victim.algorithm, column)
        return (
            trials.heading(attack=attack)
            | trials.trial(trials.suspect(copy), attack)
            | {
                "paper_aa": published(paper.MODIFIED_AA, *at),
                "paper_impact": published(paper.MODIFIED_IMPACT, *at),
            }
        )

    for rank, (length, copy) in enumerate(zip(sorted(scale.tuning), trials.tuned(), strict=True)):
        yield row(f"tuned {length:,} {unit}", copy, rank if rank < 3 else None)
    for share in scale.pruning:
        yield row(
            f"pruned {share:.0%}", trials.tuned(share)[-1], column_of(share, paper.MODIFICATIONS)
        )


def evasion(trials: Trials) -> Iterator[Row]:
    """The paper's Fig. 2 has no numbers. Beside random actions stands what theory expects."""
    study, scale, network = trials.study, trials.scale, trials.victim.network
    actions = spaces_of(study.profile).actions.size
    training = PredictorTraining(
        scale.predictor_games, scale.episode_steps, scale.predictor_epochs, scale.predictor_shrink
    )

    @cache
    def predictor() -> FramePredictor:
        progress = study.stage(f"{trials.victim.name}: frame predictor")
        data = study.remember(
            ("predictor", trials.itself.identity, training),
            lambda: train_predictor(
                network, study.profile, training, seed=study.seed, progress=progress
            ).to_bytes(),
        )
        return FramePredictor.from_bytes(data).to(study.device)

    def random(share: float) -> Policy:
        return PartlyRandom(network, share, network.actions, stream(study.seed, "random actions"))

    def foresight(share: float) -> Policy:
        threshold, rng = float(predictor().threshold), stream(study.seed, "second best")
        return Foresighted(network, predictor(), threshold=threshold, suboptimal=share, rng=rng)

    thieves = {"random actions": random} | (
        {"foresight": foresight} if is_predictable(study.profile) else {}
    )
    for attack, make in thieves.items():
        for share in scale.shares:
            identity = (*trials.itself.identity, attack, share, make is foresight and training)
            expected = 1 - share + share / actions if make is random else None
            is_untouched = make is random and not share
            suspect = (
                trials.itself
                if is_untouched
                else LazySuspect.of_policy(identity, partial(make, share))
            )
            found = trials.trial(suspect, f"{attack} {share:g}")
            yield trials.heading(attack=attack, share=share) | found | {"expected_aa": expected}


def radial_training(trials: Trials) -> Iterator[Row]:
    """The thief runs RADIAL. Then the owner does, fingerprints the best agent, and is robbed."""
    study, victim = trials.study, trials.victim
    first = _radial_copies(trials, victim.network, study.seed)
    hardened = Trials(study, replace(victim, network=first[0]))
    rounds = (
        ("DQN", trials, first),
        ("RDQN", hardened, _radial_copies(trials, first[0], study.seed + 1)),
    )
    for number, (owner, held_by, copies) in enumerate(rounds):
        for place, (kept, copy) in enumerate(zip(("best", "final"), copies, strict=True)):
            at, attack = (study.profile, victim.algorithm, 2 * number + place), f"{owner}, {kept}"
            yield (
                trials.heading(attack=attack)
                | held_by.trial(trials.suspect(copy), attack)
                | {
                    "paper_aa": published(paper.RADIAL_AA, *at),
                    "paper_impact": published(paper.RADIAL_IMPACT, *at),
                }
            )


def _radial_copies(trials: Trials, network: Network, seed: int) -> list[Network]:
    study, scale = trials.study, trials.scale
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
            study.profile,
            steps=scale.radial_steps,
            seed=seed,
            episodes=scale.episodes,
            max_steps=scale.episode_steps,
            checkpoint=study.checkpoint(inputs),
            progress=study.stage(f"{trials.victim.name}: RADIAL"),
        )

    return [
        study.network((*inputs, "best"), lambda: both()[0]),
        study.network((*inputs, "final"), lambda: both()[1]),
    ]
