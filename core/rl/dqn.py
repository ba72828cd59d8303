"""Deep Q-learning (Mnih et al., 2015). With a noisy network it is NoisyNet DQN."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from flare.actions import Actions
from flare.core.policies.graph import Graph
from flare.core.policies.network import Noise
from flare.core.rl.learner import Learner
from flare.core.rl.q_network import QNetwork
from flare.core.rl.replay import Batch, Replay
from flare.core.rl.settings import DqnSettings
from flare.core.rl.training_games import TrainingGames
from flare.core.seeds import draw_seed
from flare.policy import Observations

_STEPS_AN_ITERATION = 128


class Dqn(Learner):
    """The replay buffer is no part of a checkpoint: a resumed run refills it first."""

    def __init__(
        self,
        model: QNetwork,
        envs: TrainingGames,
        settings: DqnSettings,
        *,
        horizon: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(envs, settings, horizon=horizon)
        self.model, self.target, self.settings = model, model.frozen_copy(), settings
        self.kept = nn.ModuleDict({"online": model, "target": self.target})
        self.optimiser = torch.optim.Adam(
            model.parameters(), settings.learning_rate, eps=settings.adam_epsilon, fused=True
        )
        self.replay = Replay(
            envs.games.spaces,
            len(envs.games),
            capacity=settings.buffer,
            gamma=settings.gamma,
            lookahead=settings.lookahead,
        )
        self._rng, self._noise = rng, torch.Generator().manual_seed(draw_seed(rng))
        self._device = model.body.network.device
        self._seen = envs.games.observations.copy()

    def iterate(self) -> None:
        settings, end = self.settings, self.steps + _STEPS_AN_ITERATION
        while (before := self.steps) < end:
            self._play()
            if len(self.replay) >= min(settings.learning_starts, settings.buffer):
                period = settings.steps_per_update
                for _ in range(self.steps // period - before // period):
                    self.update()
            if self.steps // settings.target_period > before // settings.target_period:
                self.copy_target()

    def update(self) -> None:
        drawn = self.replay.sample(self.settings.batch, self._rng, self._device)
        online, target = self.model.noise(1, self._noise), self.target.noise(1, self._noise)
        choosing = self.model.noise(1, self._noise) if self.settings.double else {}

        def loss_of(part: slice) -> Tensor:
            batch = Batch(*(column[part] for column in drawn))
            values = self.model(batch.states, online)
            taken = values.gather(1, batch.actions[:, None]).squeeze(1)
            return self._loss(batch, values, taken - self._targets(batch, target, choosing))

        self._descend(self.settings.batch, loss_of)

    def copy_target(self) -> None:
        self.target.load_state_dict(self.model.state_dict())

    def exploration(self) -> float:
        """The share of actions that are drawn at random, from all of the game's."""
        settings = self.settings
        end = settings.exploration_steps or self.horizon / 10
        last = settings.last_exploration
        shares = (settings.first_exploration, settings.exploration)
        shares_at = (*shares, settings.exploration if last is None else last)
        return float(np.interp(self.steps, (0, end, 10 * end), shares_at))

    def to_graph(self) -> Graph:
        return self.model.to_graph()

    def _loss(self, batch: Batch, values: Tensor, errors: Tensor) -> Tensor:
        if self.settings.huber:
            return nn.functional.huber_loss(errors, torch.zeros_like(errors))
        return errors.square().mean()

    @torch.no_grad()
    def _targets(self, batch: Batch, target: Noise, choosing: Noise) -> Tensor:
        later: Tensor = self.target(batch.following, target)
        chooser = self.model(batch.following, choosing) if self.settings.double else later
        best = later.gather(1, chooser.argmax(1, keepdim=True)).squeeze(1)
        return batch.rewards + batch.discounts * best

    def _play(self) -> None:
        states = self._acted_on(self._seen)
        actions = self._choose(states)
        moves = self.envs.step(actions)
        following = self._revealed(moves.following, moves.terminal)
        self.replay.add(states, actions, replace(moves, following=following))
        self._seen = following
        self._seen[moves.restarted] = self.envs.games.observations[moves.restarted]

    @torch.no_grad()
    def _choose(self, states: Observations) -> Actions:
        values = self.model(torch.from_numpy(states), self.model.noise(len(states), self._noise))
        random = self._rng.integers(values.shape[1], size=len(states))
        explores = self._rng.random(len(states)) < self.exploration()
        return np.where(explores, random, values.argmax(1).cpu().numpy())

    def _acted_on(self, states: Observations) -> Observations:
        """Where an attacker can change s, and leave the stored s′ clean."""
        return states

    def _revealed(self, following: Observations, terminal: NDArray[np.bool_]) -> Observations:
        """Where an attacker can change s′, which is then the next s too."""
        return following
