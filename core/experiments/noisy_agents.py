"""The plain and the noisy DQN agents that the second paper sets against each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from flare.core.attacks.perturbation import PerturbationBound, bound_in_play
from flare.core.attacks.retraining import NOISY_RATE, short_run, tuning_run
from flare.core.envs.games import spaces_of
from flare.core.experiments.study import Row, Study
from flare.core.policies.graph import Graph
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.core.pool.recipes import pool_budget
from flare.core.rl.run import Run
from flare.core.rl.settings import Algorithm, Preset
from flare.core.rl.training import train
from flare.core.seeds import stream
from flare.formats.studies import Size

KINDS = {"plain": Algorithm.DQN, "noisy": Algorithm.NOISY_DQN}


@dataclass(frozen=True)
class TrainedAgent:
    run: Run
    start: Graph | None
    network: Network
    checkpoint: Path


def trained_agents(study: Study, kind: str, start: Graph | None) -> list[TrainedAgent]:
    """One for each seed. With `start`, each is that policy fine-tuned, and not a fresh one."""
    return [_train(study, kind, start, place) for place in range(study.scale.seeds)]


def epsilons(study: Study) -> tuple[float, ...]:
    """The paper's code has one grey level, which is nothing to a task of a few stark pixels."""
    if study.scale.epsilons or study.profile.atari:
        return study.scale.epsilons or (1 / 255,)
    return (0.05, 0.1) if spaces_of(study.profile).has_frames else (0.3, 1.0)


def reach_for(study: Study, network: Network, epsilon: float) -> PerturbationBound:
    return bound_in_play(epsilon, network, study.profile, stream(study.seed, "spread"))


def summary(name: str, values: Sequence[float | None]) -> Row:
    """The mean over seeds, and the half-width of its 95% interval by Student's t."""
    known = np.array([value for value in values if value is not None])
    if len(known) < 2:
        return {name: float(known[0]) if len(known) else None, f"{name}_margin": None}
    margin = special.stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / len(known) ** 0.5
    return {name: float(known.mean()), f"{name}_margin": float(margin)}


def differences(noisy: Sequence[Row], plain: Sequence[Row], name: str) -> Row:
    pairs = [(one[name], other[name]) for one, other in zip(noisy, plain, strict=True)]
    return summary(name, [None if None in pair else pair[0] - pair[1] for pair in pairs])


def _train(study: Study, kind: str, start: Graph | None, place: int) -> TrainedAgent:
    profile, algorithm, steps = study.profile, KINDS[kind], study.scale.train_steps
    seed = 2 * (study.seed * study.scale.seeds + place) + (kind == "noisy")
    if start:
        rate = {"learning_rate": NOISY_RATE, "adam_epsilon": 1e-4, "buffer": 10_000}
        run = short_run(tuning_run(algorithm, profile, steps=steps, seed=seed, settings=rate))
    else:
        preset = Preset.NOISY_PAPER if study.size is Size.PAPER and profile.atari else Preset.RECIPE
        stop_at = None if profile.atari else pool_budget(profile)[1]
        run = Run(profile, seed, steps, stop_at, algorithm=algorithm, preset=preset)
    inputs = ("agent", run.command(), identity_of(start) if start else None)
    checkpoint, progress = study.checkpoint(inputs), study.stage(f"training {kind} {place + 1}")
    network = study.network(
        inputs,
        lambda: (
            train(
                run, device=study.device, start=start, checkpoint=checkpoint, progress=progress
            ).graph
        ),
    )
    return TrainedAgent(run, start, network, checkpoint)
