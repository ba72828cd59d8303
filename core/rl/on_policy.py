"""The rollouts and the loss that A2C and PPO share."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flare.core.device import has_fast_bfloat16
from flare.core.policies.graph import Graph
from flare.core.rl.actor_critic import ActorCritic
from flare.core.rl.learner import DIVERGED, Learner
from flare.core.rl.settings import OnPolicySettings
from flare.core.rl.training_games import TrainingGames
from flare.errors import FlareError
from flare.policy import Observations


@dataclass(frozen=True)
class Rollout:
    inputs: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


class OnPolicy(Learner):
    def __init__(
        self,
        model: ActorCritic,
        envs: TrainingGames,
        settings: OnPolicySettings,
        *,
        horizon: int,
        generator: torch.Generator,
        device: torch.device,
    ) -> None:
        super().__init__(envs, settings, horizon=horizon)
        self.model = self.kept = model.to(device)
        self._rules, self._generator, self._device = settings, generator, device
        has_frames = envs.games.spaces.has_frames
        self._bfloat16 = has_frames and model.tolerates_bfloat16 and has_fast_bfloat16(device)

    def to_graph(self) -> Graph:
        return self.model.to_graph()

    def _loss(self, gain: Tensor, log_probs: Tensor, value_errors: Tensor) -> Tensor:
        entropy = -(log_probs.exp() * log_probs).sum(1).mean()
        value_loss = self._rules.value_weight * value_errors.square().mean()
        return value_loss - gain - self._rules.entropy_weight * entropy

    @torch.no_grad()
    def _collect(self) -> Rollout:
        rules, games = self._rules, self.envs.games
        inputs, actions, log_probs, values, rewards, ends = [], [], [], [], [], []
        for _ in range(rules.rollout_steps):
            inputs.append(self._prepare(games.observations))
            logits, value = (out.cpu() for out in self._evaluate(inputs[-1]))
            if not logits.isfinite().all():
                raise FlareError(DIVERGED)
            action = torch.multinomial(logits.softmax(1), 1, generator=self._generator)
            moves = self.envs.step(action.squeeze(1).numpy())
            reward = torch.from_numpy(moves.rewards).float()
            if moves.cut.any():
                reward[torch.from_numpy(moves.cut)] += rules.gamma * self._values(
                    moves.following[moves.cut]
                )
            actions.append(action.squeeze(1))
            log_probs.append(logits.log_softmax(1).gather(1, action).squeeze(1))
            values.append(value)
            rewards.append(reward)
            ends.append(torch.from_numpy(moves.terminal | moves.restarted))
        values.append(self._values(games.observations))
        advantages = generalised_advantages(
            torch.stack(rewards),
            torch.stack(values),
            torch.stack(ends),
            gamma=rules.gamma,
            gae_lambda=rules.gae_lambda,
        ).flatten()
        returns = advantages + torch.cat(values[:-1])
        columns = (torch.cat(inputs), torch.cat(actions), torch.cat(log_probs), advantages, returns)
        return Rollout(*(column.to(self._device) for column in columns))

    def _prepare(self, observations: Observations) -> Tensor:
        prepared = self.model.prepare(torch.tensor(observations, device=self._device))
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
