"""Visual Foresight: a thief who predicts the newest frame, and distrusts surprises."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from flare.actions import Actions
from flare.core.attacks.frame_predictor import surprise
from flare.core.policies.network import Network
from flare.policy import Observations


class Foresighted:
    """On an alarm it acts on the prediction: with probability `suboptimal`, its second best action.

    A batch does not say which game each observation is from. So the last action is taken to be
    the one played on the likest observation of the batch before.
    """

    def __init__(
        self,
        network: Network,
        predict: Callable[[Tensor, Tensor], Tensor],
        *,
        threshold: float,
        suboptimal: float,
        rng: np.random.Generator,
    ) -> None:
        self._network, self._predict = network, predict
        self._threshold, self._suboptimal, self._rng = threshold, suboptimal, rng
        self._before: tuple[Tensor, Tensor] | None = None

    @torch.no_grad()
    def act(self, observations: Observations) -> Actions:
        states = torch.tensor(observations, device=self._network.device).float()
        predicted = self._predict(states, self._last_actions(states))
        seen, foreseen = self._network.scores(states), self._network.scores(predicted.clamp(0, 255))
        best, second = foreseen.topk(2).indices.T
        errs = torch.from_numpy(self._rng.random(len(states)) < self._suboptimal).to(states.device)
        alarms = surprise(seen, foreseen) > self._threshold
        actions = torch.where(alarms, torch.where(errs, second, best), seen.argmax(1))
        self._before = states[:, -1].flatten(1), actions
        return actions.cpu().numpy()

    def _last_actions(self, states: Tensor) -> Tensor:
        if self._before is None:
            return torch.zeros(len(states), dtype=torch.int64, device=states.device)
        frames, actions = self._before
        return actions[torch.cdist(states[:, -2].flatten(1), frames, p=1).argmin(1)]
