"""Masks that drive the owner to secret targets, and leave the references unmoved."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from flare.actions import Actions, Discrete
from flare.core.device import in_parts
from flare.core.fingerprint.sets import BOUND, Masks
from flare.core.policies.network import Network
from flare.policy import Observations
from flare.progress import Progress, silent

_STEPS = 10
_EXTRA_STEPS = 20
"""For the masks that do not work yet."""
_STATES_PER_STEP = 3
_STEP_LEVELS = 3
_MOMENTUM = 0.9
_REFERENCES_PER_STEP = 2
_WORKING = 0.8
_MASKS_AT_ONCE = 36


def make_keyed_masks(
    owner: Network,
    references: Sequence[Network],
    states: Observations,
    targets: Actions,
    *,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    progress: Progress = silent,
) -> Masks:
    """Sign steps with momentum on the target's log-odds, all masks in one batch."""
    device = owner.device
    frames, goals = torch.from_numpy(states).to(device), torch.from_numpy(targets).to(device)
    start = rng.integers(-BOUND, BOUND + 1, size=(len(targets), *shape))
    masks = torch.from_numpy(start).float().to(device)
    momentum, success = torch.zeros_like(masks), torch.zeros(len(masks), device=device)
    active = torch.arange(len(masks), device=device)
    for step in range(_STEPS + _EXTRA_STEPS):
        progress(min(step / _STEPS, 1), "shaping masks")
        is_extra = step >= _STEPS
        if is_extra and not len(active := active[success[active] < _WORKING]):
            break
        turn = rng.permutation(len(references))[:_REFERENCES_PER_STEP]
        for rows in torch.split(active, _MASKS_AT_ONCE):
            picks = rng.integers(len(frames), size=(len(rows), _STATES_PER_STEP))
            batch = frames[torch.from_numpy(picks).to(device)]
            direction, hits = _ascent(owner, batch, masks[rows], goals[rows], sharp=is_extra)
            for index in turn:
                against = _ascent(references[index], batch[:, :1], masks[rows], goals[rows])[0]
                direction -= against / len(turn)
            success[rows] = (success[rows] + hits) / 2
            momentum[rows] = _MOMENTUM * momentum[rows] + direction
            masks[rows] = (masks[rows] + _STEP_LEVELS * momentum[rows].sign()).clamp(-BOUND, BOUND)
    return masks.to(torch.int8).cpu().numpy()


def _ascent(
    network: Network, frames: Tensor, masks: Tensor, goals: Tensor, *, sharp: bool = False
) -> tuple[Tensor, Tensor]:
    """For each mask, the unit direction that favours its goal, and how often the goal wins.

    `frames` is (masks, states, *shape). Q-values lie so close that their log-odds weigh every
    rival alike; `sharp` spreads them, so that the push goes against the action that is winning.
    """
    parts = in_parts(
        len(masks), lambda rows: _gradient(network, frames[rows], masks[rows], goals[rows], sharp)
    )
    directions, hits = zip(*parts, strict=True)
    return torch.cat(directions), torch.cat(hits)


def _gradient(
    network: Network, frames: Tensor, masks: Tensor, goals: Tensor, sharp: bool
) -> tuple[Tensor, Tensor]:
    masks = masks.detach().requires_grad_()
    goals = goals.repeat_interleave(frames.shape[1])[:, None]
    scores = network.scores((frames + masks[:, None]).clamp(0, 255).flatten(0, 1))
    hits = (scores.argmax(1, keepdim=True) == goals).view(len(masks), -1).float().mean(1)
    if sharp:
        scores = 2 * scores / (scores.detach().std(1, keepdim=True) + 1e-12)
    log_odds = -Discrete.mask_loss(scores, goals)
    (gradient,) = torch.autograd.grad(log_odds, masks, materialize_grads=True)
    gradient = gradient.nan_to_num(0, 0, 0)
    unit = torch.nn.functional.normalize(gradient.flatten(1), dim=1, eps=1e-30)
    return unit.view_as(masks), hits
