"""A training run: from a recipe to a stored agent, with checkpoints on the way."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from core.envs.games import Games
from core.envs.rollout import play
from core.policies.graph import Graph, Origin
from core.policies.network import Network
from core.policies.policy import Observations
from core.progress import Progress, silent
from core.rl.actor_critic import FreshActorCritic
from core.rl.checkpoint import restore_checkpoint, save_checkpoint
from core.rl.ppo import Ppo
from core.rl.run import Run
from core.rl.settings import Architecture, ppo_settings
from core.seeds import draw_seed, stream

__all__ = ["Run", "Trained", "train"]

_CHECKPOINT_SECONDS = 30
_RECENT_EPISODES = 16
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
    run: Run, *, device: torch.device, checkpoint: Path | None = None, progress: Progress = silent
) -> Trained:
    """Train with PPO. Where `checkpoint` exists, go on from it. Ctrl-C saves it first."""
    settings = ppo_settings(run.profile, run.overrides)
    identity = run.command(with_limits=False)
    init_seed = run.seed if run.init_seed is None else run.init_seed
    with (
        _threads_for(settings.network),
        Games(run.profile, settings.envs, stream(run.seed, "training games")) as games,
    ):
        model = FreshActorCritic(
            games.spaces,
            _random_states(games, stream(run.seed, "input statistics")),
            architecture=settings.network,
            hidden_units=settings.hidden_units,
            generator=_generator(init_seed, "first weights"),
        )
        generator = _generator(run.seed, "learning")
        learner = Ppo(model, games, settings, generator=generator, device=device)
        if checkpoint and checkpoint.exists():
            restore_checkpoint(checkpoint, learner, run=identity)
            generator.manual_seed(draw_seed(stream(run.seed, f"learning from {learner.steps}")))

        def save() -> None:
            if checkpoint:
                save_checkpoint(checkpoint, learner, run=identity)

        try:
            score = _learn(learner, run, device, save, progress)
        except KeyboardInterrupt:
            save()
            raise
    save()
    graph = model.to_graph()
    score = _test(graph, run, device) if score is None else score
    origin = Origin(
        profile=run.profile, command=run.command(), steps=learner.steps, mean_return=score
    )
    return Trained(replace(graph, origin=origin), score, learner.episodes)


def _learn(
    learner: Ppo, run: Run, device: torch.device, save: Callable[[], None], progress: Progress
) -> float | None:
    """The return that ended the run early, or None if it used all its steps."""
    saved_at, next_test = time.monotonic(), 0
    while learner.steps < run.steps:
        learner.iterate()
        scores = [score for _, score in learner.episodes[-_RECENT_EPISODES:]]
        recent = float(np.mean(scores)) if scores else float("-inf")
        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            save()
            saved_at = time.monotonic()
        stage = f"{learner.steps:,} steps" + (f", return {recent:.1f}" if scores else "")
        progress(min(learner.steps / run.steps, 1), stage)
        if run.stop_at is None or learner.steps < next_test:
            continue
        # Greedy play beats the sampled play of training, so test a little early.
        if recent >= run.stop_at - 0.25 * abs(run.stop_at):
            next_test = learner.steps + run.steps // _TESTS_IN_A_RUN
            score = _test(learner.model.to_graph(), run, device)
            if score >= run.stop_at:
                return score
    return None


@contextmanager
def _threads_for(network: Architecture) -> Iterator[None]:
    """A perceptron gains nothing from threads, and their number would change its weights."""
    threads = torch.get_num_threads()
    if network is Architecture.MLP:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _generator(seed: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(draw_seed(stream(seed, purpose)))


def _test(graph: Graph, run: Run, device: torch.device) -> float:
    count = _ATARI_TEST_EPISODES if run.profile.atari else _OTHER_TEST_EPISODES
    played = play(Network(graph, device), run.profile, episodes=count, rng=stream(run.seed, "test"))
    return float(played.returns.mean())


def _random_states(games: Games, rng: np.random.Generator) -> Observations:
    states = []
    for step in range(200):
        outcome = games.step(rng.integers(games.spaces.actions, size=len(games)))
        games.restart(np.flatnonzero(outcome.over))
        if step % 4 == 3:
            states.append(games.observations.copy())
    games.restart(range(len(games)))
    return np.concatenate(states)
