"""Puts a run's games, network and learner together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from flare.core.device import torch_stream
from flare.core.envs.games import Games
from flare.core.policies.graph import Graph
from flare.core.policies.native import identity_of
from flare.core.rl.a2c import A2c
from flare.core.rl.actor_critic import ActorCritic, FreshActorCritic
from flare.core.rl.architectures import Plan, plan_network
from flare.core.rl.checkpoint import Checkpoint, drive
from flare.core.rl.dqn import Dqn
from flare.core.rl.inherited import inherit_actor_critic, inherit_q_network, with_noisy_layers
from flare.core.rl.learner import Learner
from flare.core.rl.ppo import Ppo
from flare.core.rl.q_network import QNetwork, fresh_q_network
from flare.core.rl.run import Run
from flare.core.rl.settings import A2cSettings, Algorithm, Architecture, DqnSettings, PpoSettings
from flare.core.rl.trainable import Trainable
from flare.core.rl.training_games import TrainingGames
from flare.core.seeds import stream
from flare.policy import Observations
from flare.progress import Progress, silent


class RunSetup:
    """Makes the parts of one run, each from its own random stream."""

    def __init__(
        self,
        run: Run,
        games: Games,
        device: torch.device,
        start: Graph | None,
        checkpoint: Path | None,
    ) -> None:
        self.run, self.settings, self.device = run, run.settings(), device
        self.envs = TrainingGames(games, self.settings)
        self.holds_zeros = True
        self._start = start
        self.identity = run_identity(run, start)
        self.checkpoint = Checkpoint(checkpoint, self.identity) if checkpoint else None
        resumed_at = self.checkpoint.steps() if self.checkpoint else 0
        self._learning = f"learning from {resumed_at}" if resumed_at else "learning"
        self._init_seed = run.seed if run.init_seed is None else run.init_seed

    def learner(self) -> Learner:
        run, settings = self.run, self.settings
        if isinstance(settings, DqnSettings):
            return Dqn(self.q_network(), self.envs, settings, horizon=run.steps, rng=self.rng())
        model, generator = self.actor_critic(), torch_stream(run.seed, self._learning)
        envs, horizon, device = self.envs, run.steps, self.device
        if isinstance(settings, PpoSettings):
            return Ppo(model, envs, settings, horizon=horizon, generator=generator, device=device)
        settings = A2cSettings.model_validate(settings)
        return A2c(model, envs, settings, horizon=horizon, generator=generator, device=device)

    def drive(
        self, learner: Learner, done: Callable[[], float] | None = None, progress: Progress = silent
    ) -> None:
        """From the checkpoint, if there is one. Without `done`, to the run's last step."""
        if self.checkpoint:
            self.checkpoint.restore(learner)
        done = done or (lambda: learner.steps / self.run.steps)
        drive(learner, done, checkpoint=self.checkpoint, progress=progress)

    def rng(self) -> np.random.Generator:
        return stream(self.run.seed, self._learning)

    def actor_critic(self) -> ActorCritic:
        games = self.envs.games
        if self._start:
            rng = stream(self.run.seed, "value head")
            return inherit_actor_critic(self._body(self._start), games, self.settings, rng)
        generator = torch_stream(self._init_seed, "first weights")
        return FreshActorCritic(games.spaces, self._plan, generator)

    def q_network(self) -> QNetwork:
        games, is_noisy = self.envs.games, self.run.algorithm is Algorithm.NOISY_DQN
        if start := self._start:
            body = self._body(with_noisy_layers(start) if is_noisy else start)
            rng = stream(self.run.seed, "value head")
            return inherit_q_network(body, games, self.settings, rng)
        return self.fresh_q_network(is_noisy, stream(self._init_seed, "first weights"))

    def fresh_q_network(self, is_noisy: bool, rng: np.random.Generator) -> QNetwork:
        spaces, dueling = self.envs.games.spaces, self.dqn_settings.dueling
        return fresh_q_network(
            spaces, self._plan, dueling=dueling, noisy=is_noisy, rng=rng, device=self.device
        )

    @property
    def dqn_settings(self) -> DqnSettings:
        return DqnSettings.model_validate(self.settings)

    @cached_property
    def _plan(self) -> Plan:
        games, rng = self.envs.games, stream(self.run.seed, "input statistics")
        sample = _random_states(games, rng) if self.settings.centre_inputs else games.observations
        return plan_network(games.spaces, sample, self.settings)

    def _body(self, graph: Graph) -> Trainable:
        body = Trainable(graph, self.device)
        if self.holds_zeros:
            body.hold_zeros()
        return body


def run_identity(run: Run, start: Graph | None) -> str:
    """Runs with the same one may resume from each other's checkpoints."""
    return run.command(with_limits=False) + (f" on {identity_of(start)}" if start else "")


@contextmanager
def open_run(
    run: Run, device: torch.device, *, start: Graph | None = None, checkpoint: Path | None = None
) -> Iterator[RunSetup]:
    settings, threads = run.settings(), torch.get_num_threads()
    # A perceptron gains nothing from threads, and their number would change its weights.
    if settings.network in (Architecture.MLP, Architecture.TINY):
        torch.set_num_threads(1)
    # Adam's moments for dead units fade into subnormal numbers, on which a CPU is very slow.
    torch.set_flush_denormal(True)
    try:
        with Games(run.profile, settings.envs, stream(run.seed, "training games")) as games:
            yield RunSetup(run, games, device, start, checkpoint)
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)


def _random_states(games: Games, rng: np.random.Generator) -> Observations:
    states = []
    for step in range(200):
        outcome = games.step(games.spaces.actions.random(len(games), rng))
        games.restart(np.flatnonzero(outcome.over))
        if step % 4 == 3:
            states.append(games.observations.copy())
    games.restart(range(len(games)))
    return np.concatenate(states)
