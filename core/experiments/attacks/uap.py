"""Universal adversarial perturbations (Moosavi-Dezfooli et al., 2017): the paper's baseline."""

import numpy as np
import torch
from torch import Tensor

from flare.actions import Actions
from flare.core.fingerprint.sets import BOUND, Masks
from flare.core.policies.network import Network
from flare.policy import Observations

OVERSHOOT = 1.2
_MAX_STEPS, _HAIR = 50, 1e-4
_FOOLING_RATE, _PASSES_WITHOUT_CHANGE = 0.8, 5


def deepfool(network: Network, state: Tensor, action: int) -> Tensor | None:
    """A short step from `state` that changes `action`, or None if 50 tries find none."""
    total = torch.zeros_like(state)
    actions = network.scores(state[None]).shape[1]
    for _ in range(_MAX_STEPS + 1):
        points = (state + OVERSHOOT * total).expand(actions, *state.shape).clone().requires_grad_()
        scores = network.scores(points)
        if int(scores[0].argmax()) != action:
            return OVERSHOOT * total
        gaps = scores.diagonal() - scores[:, action]
        (slopes,) = torch.autograd.grad(gaps.sum(), points)
        lengths = slopes.flatten(1).norm(dim=1)
        distances = (gaps.detach().abs() / lengths).nan_to_num(torch.inf, torch.inf)
        distances[action] = torch.inf
        if not (distance := distances.min()).isfinite():
            break
        nearest = distances.argmin()
        total = total + (distance + _HAIR) * slopes[nearest] / lengths[nearest]
    return None


def universal_perturbation(
    network: Network,
    states: Observations,
    actions: Actions,
    *,
    passes: int,
    rng: np.random.Generator,
) -> Masks:
    """Built on four fifths of `states`, and tested on the rest. It ends in whole grey levels."""
    frames, cut = torch.from_numpy(states).to(network.device), len(states) * 4 // 5
    offset, rates = torch.zeros(states.shape[1:], device=network.device), []

    def answers(seen: Tensor) -> Actions:
        return network.act((seen + offset.round()).clamp(0, 255).cpu().numpy())

    for _ in range(passes):
        for row in rng.permutation(cut).tolist():
            state, action = (frames[row] + offset.round()).clamp(0, 255), int(actions[row])
            survives = int(network.scores(state[None]).argmax()) == action
            if survives and (step := deepfool(network, state, action)) is not None:
                offset = (offset + step).clamp(-BOUND, BOUND)
        rates.append(float((answers(frames[cut:]) != actions[cut:]).mean()))
        recent = rates[-_PASSES_WITHOUT_CHANGE - 1 :]
        if rates[-1] >= _FOOLING_RATE or recent.count(rates[-1]) > _PASSES_WITHOUT_CHANGE:
            break
    return offset.round().to(torch.int8).cpu().numpy()
