"""A training run: from a recipe to a stored agent, with checkpoints on the way."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from flare.core.envs.rollout import play
from flare.core.policies.graph import Graph, Origin
from flare.core.policies.network import Network
from flare.core.rl.learner import Learner
from flare.core.rl.run import Run
from flare.core.rl.setup import open_run
from flare.core.seeds import stream
from flare.progress import Progress, silent

__all__ = ["Run", "Trained", "train"]

_TESTS_IN_A_RUN = 25
_ATARI_TEST_EPISODES = 10
_OTHER_TEST_EPISODES = 20


@dataclass(frozen=True)
class Trained:
    graph: Graph
    mean_return: float
    """Of the agent as stored, playing greedily."""
    curve: list[tuple[int, float]]
    """The step at which each training episode ended, and its score."""


def train(
    run: Run,
    *,
    device: torch.device,
    start: Graph | None = None,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> Trained:
    """From nothing, or from `start`. Where `checkpoint` exists, go on from it."""
    with open_run(run, device, start=start, checkpoint=checkpoint) as setup:
        learner = setup.learner()
        goal = _Goal(learner, run, device)
        setup.drive(learner, goal.share_done, progress)
    graph = learner.to_graph()
    score = _test(graph, run, device) if goal.reached is None else goal.reached
    origin = Origin(
        profile=run.profile,
        command=run.command(),
        steps=learner.steps,
        mean_return=score,
        parents=(*start.origin.parents, start.digest) if start else (),
        doubts=start.origin.doubts if start else (),
    )
    return Trained(replace(graph, origin=origin), score, learner.envs.episodes)


class _Goal:
    """Ends a run at its last step, or once the stored agent has the return that it asks for."""

    def __init__(self, learner: Learner, run: Run, device: torch.device) -> None:
        self._learner, self._run, self._device = learner, run, device
        self._next_test = 0
        self.reached: float | None = None

    def share_done(self) -> float:
        learner, run, recent = self._learner, self._run, self._learner.envs.recent_return()
        is_due = learner.steps >= self._next_test
        # Greedy play beats the sampled play of training, so test a little early.
        if (
            is_due
            and run.stop_at is not None
            and recent is not None
            and _nears(recent, run.stop_at)
        ):
            self._next_test = learner.steps + run.steps // _TESTS_IN_A_RUN
            score = _test(learner.to_graph(), run, self._device)
            if score >= run.stop_at:
                self.reached = score
                return 1
        return learner.steps / run.steps


def _nears(recent: float, goal: float) -> bool:
    return recent >= goal - 0.25 * abs(goal)


def _test(graph: Graph, run: Run, device: torch.device) -> float:
    count = _ATARI_TEST_EPISODES if run.profile.atari else _OTHER_TEST_EPISODES
    played = play(Network(graph, device), run.profile, episodes=count, rng=stream(run.seed, "test"))
    return float(played.returns.mean())
