"""Advantage actor-critic: the synchronous form of Mnih et al., 2016."""

import torch

from flare.core.rl.actor_critic import ActorCritic
from flare.core.rl.on_policy import OnPolicy
from flare.core.rl.settings import A2cSettings
from flare.core.rl.training_games import TrainingGames


class A2c(OnPolicy):
    def __init__(
        self,
        model: ActorCritic,
        envs: TrainingGames,
        settings: A2cSettings,
        *,
        horizon: int,
        generator: torch.Generator,
        device: torch.device,
    ) -> None:
        super().__init__(model, envs, settings, horizon=horizon, generator=generator, device=device)
        self.optimiser = torch.optim.RMSprop(
            model.parameters(), settings.learning_rate, alpha=0.99, eps=1e-5
        )

    def iterate(self) -> None:
        rollout = self._collect()

        def loss_of(part: slice) -> torch.Tensor:
            logits, values = self._evaluate(rollout.inputs[part])
            log_probs = logits.log_softmax(1)
            taken = log_probs.gather(1, rollout.actions[part, None]).squeeze(1)
            gain = (taken * rollout.advantages[part]).mean()
            return self._loss(gain, log_probs, values - rollout.returns[part])

        self._descend(len(rollout.actions), loss_of)
