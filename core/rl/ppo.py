"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantages."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from core.device import has_fast_bfloat16
from core.envs.games import Games
from core.errors import FlareError
from core.policies.policy import Actions, Observations
from core.rl.actor_critic import ActorCritic
from core.rl.settings import PpoSettings

_DIVERGED = (
    "Training met numbers that are not finite. Lower learning_rate or reward_scale, "
    "and check the environment's observations and rewards."
)


@dataclass(frozen=True)
class _Batch:
    inputs: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


class Ppo:
    """One call of `iterate` plays a rollout and learns from it."""

    def __init__(
        self,
        model: ActorCritic,
        games: Games,
        settings: PpoSettings,
        *,
        generator: torch.Generator,
        device: torch.device,
    ) -> None:
        self.model = model.to(device)
        self.optimiser = torch.optim.Adam(model.parameters(), settings.learning_rate, eps=1e-5)
        self.steps = 0
        self.episodes: list[tuple[int, float]] = []
        """The step at which each episode ended, and its true score."""
        self._games, self._settings = games, settings
        self._generator, self._device = generator, device
        self._scores = np.zeros(len(games))
        self._bfloat16 = (
            games.spaces.has_frames and model.tolerates_bfloat16 and has_fast_bfloat16(device)
        )

    def iterate(self) -> None:
        batch = self._collect()
        for _ in range(self._settings.epochs):
            order = torch.randperm(len(batch.actions), generator=self._generator)
            for rows in torch.split(order.to(self._device), self._settings.minibatch):
                self._update(batch, rows)

    def _update(self, batch: _Batch, rows: Tensor) -> None:
        settings = self._settings
        logits, values = self._evaluate(batch.inputs[rows])
        log_probs = logits.log_softmax(1)
        taken = log_probs.gather(1, batch.actions[rows, None]).squeeze(1)
        ratio = (taken - batch.log_probs[rows]).exp()
        advantages = batch.advantages[rows]
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        gain = torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_error = (values - batch.returns[rows]).square().mean()
        entropy = -(log_probs.exp() * log_probs).sum(1).mean()
        loss = settings.value_weight * value_error - gain - settings.entropy_weight * entropy
        if not loss.isfinite():
            raise FlareError(_DIVERGED)
        self.optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), settings.max_grad_norm)
        self.optimiser.step()

    @torch.no_grad()
    def _collect(self) -> _Batch:
        settings = self._settings
        inputs, actions, log_probs, values, rewards, ends = [], [], [], [], [], []
        for _ in range(settings.rollout_steps):
            inputs.append(self._prepare(self._games.observations))
            logits, value = (out.cpu() for out in self._evaluate(inputs[-1]))
            if not logits.isfinite().all():
                raise FlareError(_DIVERGED)
            action = torch.multinomial(logits.softmax(1), 1, generator=self._generator)
            reward, ended = self._step(action.squeeze(1).numpy())
            actions.append(action.squeeze(1))
            log_probs.append(logits.log_softmax(1).gather(1, action).squeeze(1))
            values.append(value)
            rewards.append(torch.from_numpy(reward).float())
            ends.append(torch.from_numpy(ended))
        values.append(self._values(self._games.observations))
        advantages = generalised_advantages(
            torch.stack(rewards),
            torch.stack(values),
            torch.stack(ends),
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
        ).flatten()
        returns = advantages + torch.cat(values[:-1])
        columns = (torch.cat(inputs), torch.cat(actions), torch.cat(log_probs), advantages, returns)
        return _Batch(*(column.to(self._device) for column in columns))

    def _step(self, actions: Actions) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Rewards as the learner sees them, and where its episodes end: at each lost life."""
        games, scale = self._games, self._settings.reward_scale
        rewards, ended = np.zeros(len(games)), np.zeros(len(games), dtype=np.bool_)
        for _ in range(self._settings.action_repeat):
            running = np.flatnonzero(~ended)
            if not len(running):
                break
            outcome = games.step(actions[running], running)
            self.steps += len(running)
            self._scores[running] += outcome.rewards
            rewards[running] += outcome.rewards * scale if scale else np.sign(outcome.rewards)
            ended[running] = outcome.over | outcome.life_lost
            # A time limit is not the task's end, so the value of what would follow still counts.
            cut = running[outcome.truncated & ~outcome.terminated]
            if len(cut):
                rewards[cut] += self._settings.gamma * self._values(games.observations[cut]).numpy()
            over = running[outcome.over]
            self.episodes += [(self.steps, score) for score in self._scores[over].tolist()]
            self._scores[over] = 0
            games.restart(over)
        return rewards, ended

    def _prepare(self, observations: Observations) -> Tensor:
        prepared = self.model.prepare(torch.from_numpy(observations).to(self._device))
        return prepared.bfloat16() if self._bfloat16 else prepared

    def _evaluate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
            logits, values = self.model(inputs)
        return logits.float(), values.float()

    def _values(self, observations: Observations) -> Tensor:
        return self._evaluate(self._prepare(observations))[1].cpu()


def generalised_advantages(
    rewards: Tensor, values: Tensor, ends: Tensor, *, gamma: float, gae_lambda: float
) -> Tensor:
    """All are (steps, envs), but `values` has one more step, for the state after the last."""
    advantages = torch.zeros_like(values)
    for step in reversed(range(len(rewards))):
        discount = gamma * ~ends[step]
        surprise = rewards[step] + discount * values[step + 1] - values[step]
        advantages[step] = surprise + discount * gae_lambda * advantages[step + 1]
    return advantages[:-1]
