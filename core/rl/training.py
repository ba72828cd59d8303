"""A training run: from a recipe to a stored agent, with checkpoints on the way."""

import shlex
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from core.envs.games import Games
from core.envs.profile import Profile
from core.envs.rollout import play
from core.policies.graph import Graph, Origin
from core.policies.network import Network
from core.policies.policy import Observations
from core.progress import Progress, silent
from core.rl.actor_critic import FreshActorCritic
from core.rl.checkpoint import restore_checkpoint, save_checkpoint
from core.rl.ppo import Ppo
from core.rl.settings import ppo_settings
from core.seeds import draw_seed, stream

_CHECKPOINT_SECONDS = 30
_RECENT_EPISODES = 16
_TEST_EPISODES = 10


@dataclass(frozen=True)
class Run:
    profile: Profile
    seed: int
    steps: int
    stop_at: float | None = None
    """End early once the stored agent, playing greedily, has this mean return."""
    init_seed: int | None = None
    """For the first weights, where they should not follow from `seed`."""
    overrides: dict[str, object] = field(default_factory=dict)

    def command(self, *, with_limits: bool = True) -> str:
        """The command that makes this run."""
        words = ["flare", "train", "--env", self.profile.env, "--seed", str(self.seed)]
        if with_limits:
            words += ["--steps", str(self.steps)]
            words += [] if self.stop_at is None else ["--stop-at", f"{self.stop_at:g}"]
        words += [] if self.init_seed is None else ["--init-seed", str(self.init_seed)]
        for flag, pairs in (
            ("--profile", self.profile.changed_settings()),
            ("--set", self.overrides),
        ):
            for key in sorted(pairs):
                words += [flag, f"{key}={pairs[key]}"]
        return shlex.join(words)


@dataclass(frozen=True)
class Trained:
    graph: Graph
    curve: list[tuple[int, float]]
    """The step at which each training episode ended, and its score."""


def train(
    run: Run, *, device: torch.device, checkpoint: Path | None = None, progress: Progress = silent
) -> Trained:
    """Train with PPO. Where `checkpoint` exists, go on from it."""
    settings = ppo_settings(run.profile, run.overrides)
    identity = run.command(with_limits=False)
    init_seed = run.seed if run.init_seed is None else run.init_seed
    with Games(run.profile, settings.envs, stream(run.seed, "training games")) as games:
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
        saved_at, next_test, tested = time.monotonic(), 0, None
        while learner.steps < run.steps:
            learner.iterate()
            scores = [score for _, score in learner.episodes[-_RECENT_EPISODES:]]
            recent = float(np.mean(scores)) if scores else float("-inf")
            if checkpoint and time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, learner, run=identity)
                saved_at = time.monotonic()
            stage = f"{learner.steps:,} steps" + (f", return {recent:.1f}" if scores else "")
            progress(min(learner.steps / run.steps, 1), stage)
            if run.stop_at is None or learner.steps < next_test:
                continue
            # Greedy play beats the sampled play of training, so test a little early.
            if recent >= run.stop_at - 0.25 * abs(run.stop_at):
                next_test = learner.steps + run.steps // 25
                score = _test(model.to_graph(), run, device)
                if score >= run.stop_at:
                    tested = score
                    break
    if checkpoint:
        save_checkpoint(checkpoint, learner, run=identity)
    graph = model.to_graph()
    origin = Origin(
        profile=run.profile,
        command=run.command(),
        steps=learner.steps,
        mean_return=_test(graph, run, device) if tested is None else tested,
    )
    return Trained(replace(graph, origin=origin), learner.episodes)


def _generator(seed: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(draw_seed(stream(seed, purpose)))


def _test(graph: Graph, run: Run, device: torch.device) -> float:
    network = Network(graph, device)
    episodes = play(network, run.profile, episodes=_TEST_EPISODES, rng=stream(run.seed, "test"))
    return float(episodes.returns.mean())


def _random_states(games: Games, rng: np.random.Generator) -> Observations:
    states = []
    for step in range(200):
        outcome = games.step(rng.integers(games.spaces.actions, size=len(games)))
        games.restart(np.flatnonzero(outcome.over))
        if step % 4 == 3:
            states.append(games.observations.copy())
    games.restart(range(len(games)))
    return np.concatenate(states)
