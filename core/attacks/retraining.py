"""The paper's fine-tuning: the victim's own algorithm goes on, at 1/100 of its learning rate."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from flare.core.attacks.weights import descendant
from flare.core.policies.graph import Graph
from flare.core.policies.network import Network
from flare.core.rl.run import Run
from flare.core.rl.settings import Algorithm, DqnSettings, Preset
from flare.core.rl.setup import open_run
from flare.formats.profile import Profile
from flare.progress import Progress, silent

NOISY_RATE = 2.5e-5
"""Learned noise cannot converge at a hundredth of the usual rate."""

_ENDLESS = 10**12
_LONG_RUN = 100_000


def tuning_run(
    algorithm: Algorithm,
    profile: Profile,
    *,
    steps: int,
    seed: int,
    settings: Mapping[str, object] | None = None,
) -> Run:
    """With the paper's settings in Atari, and our recipe elsewhere."""
    preset = Preset.PAPER if profile.atari else Preset.RECIPE
    return Run(profile, seed, steps, None, None, dict(settings or {}), algorithm, preset, "stolen")


def short_run(run: Run) -> Run:
    """A short run would spend all its steps on filling DQN's buffer, or on one PPO rollout."""
    settings = run.settings()
    if run.steps >= _LONG_RUN:
        return run
    changes: dict[str, object] = {"envs": 4}
    if isinstance(settings, DqnSettings):
        changes["learning_starts"] = max(min(settings.learning_starts, run.steps // 4), 1)
        changes["target_period"] = max(min(settings.target_period, run.steps // 6), 1)
    elif run.algorithm is Algorithm.PPO:
        changes |= {"rollout_steps": 128, "minibatch": 128}
    return replace(run, overrides=run.overrides | changes)


def retrain(
    network: Network,
    profile: Profile,
    algorithm: Algorithm,
    lengths: Sequence[int],
    *,
    in_games: bool = False,
    seed: int,
    hold_zeros: bool = True,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> Generator[Graph, None, None]:
    """A copy at each of the rising `lengths` of one run, in steps or in whole games.

    With `noisy-dqn`, they gain weight noise.
    """
    settings = {"learning_rate": NOISY_RATE} if algorithm is Algorithm.NOISY_DQN else {}
    # The first copy sets the schedule, so that it too has learnt something.
    steps = _ENDLESS if in_games else lengths[0]
    run = short_run(tuning_run(algorithm, profile, steps=steps, seed=seed, settings=settings))
    with open_run(run, network.device, start=network.graph, checkpoint=checkpoint) as setup:
        setup.holds_zeros = hold_zeros
        learner = setup.learner()

        def done(length: int) -> float:
            return (len(learner.envs.episodes) if in_games else learner.steps) / length

        for length in lengths:
            setup.drive(learner, partial(done, length), progress)
            yield descendant(learner.to_graph(), network.graph)
