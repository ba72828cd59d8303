"""Fine-tuning: PPO on a stolen network's own weights, whatever algorithm made them.

The paper's thief goes on with the victim's algorithm from a full checkpoint. A policy file has
neither a value head nor a known learning rate, so here a new head is fitted first, and the rate
is steered to move the policy by a set distance in each round. So short a run holds more noise
than signal, so the thief tests the copy as it goes, and undoes the rounds that spoil its play.
"""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from flare.core.attacks.impact import measure_baseline
from flare.core.attacks.weights import descendant
from flare.core.device import torch_stream
from flare.core.envs.games import Games
from flare.core.policies.graph import Graph
from flare.core.policies.network import Network
from flare.core.rl.actor_critic import initialise, perceptron
from flare.core.rl.inherited import InheritedActorCritic, Standardised
from flare.core.rl.ppo import Ppo
from flare.core.rl.recipes import ppo_settings
from flare.core.rl.states import logit_scale, scores_of, watch
from flare.core.rl.trainable import Trainable
from flare.core.rl.training_games import TrainingGames
from flare.core.seeds import stream
from flare.formats.profile import Profile
from flare.policy import Observations
from flare.progress import Progress, silent

__all__ = ["GENTLE", "HARD", "Tuning", "finetune"]


@dataclass(frozen=True)
class Tuning:
    steps: int
    """Environment steps in all, those that only fit the value head among them."""
    divergence: float
    """How far each round should move the policy, as a KL divergence in nats."""
    max_change: float
    """The share of greedy actions to change by the end. Ahead of that pace, the rate falls."""


GENTLE = Tuning(steps=10_000, divergence=0.0005, max_change=0.1)
HARD = Tuning(steps=30_000, divergence=0.003, max_change=0.35)

_ROUND = {"envs": 8, "rollout_steps": 64, "minibatch": 64, "epochs": 1, "action_repeat": 1}
_WARM_UP_SHARE = 0.2
_CONFIDENCE = 0.7
_FIRST_RATE, _MAX_RATE, _CRITIC_RATE = 1e-6, 3e-3, 2e-3
_BRAKE = 0.05
_CRITIC_UNITS = 64
_ROUNDS_BETWEEN_TRIALS = 3
_MAX_TRIAL_IMPACT = 0.15


def _with_fresh_critic(
    network: Network, states: Observations, generator: torch.Generator
) -> InheritedActorCritic:
    actor = Trainable(network.graph, network.device)
    with torch.no_grad():
        features = actor.network.run(torch.tensor(states), [actor.features])[0].flatten(1)
    head = nn.Linear(_CRITIC_UNITS, 1)
    hidden = perceptron(features.shape[1], _CRITIC_UNITS)
    critic = nn.Sequential(Standardised(features, detach=True), *hidden, head)
    initialise(critic, generator, gains={head: 0.01})
    scale = logit_scale(scores_of(network, states), confidence=_CONFIDENCE)
    return InheritedActorCritic(actor, critic, scale)


class _Trials:
    """Keeps the latest weights that played well, or the best ones until some do."""

    def __init__(self, model: InheritedActorCritic, profile: Profile, seed: int) -> None:
        episodes, max_steps = (2, 500) if profile.atari else (8, 1000)
        self._model = model
        self._baseline = measure_baseline(
            model.actor.network, profile, seed=seed, episodes=episodes, max_steps=max_steps
        )
        span = abs(self._baseline.original - self._baseline.worst)
        self._good_return = self._baseline.original - _MAX_TRIAL_IMPACT * span
        self._kept: dict[str, Tensor] = {}
        self._kept_return = -math.inf

    def keep_or_undo(self) -> None:
        mean_return = self._baseline.mean_return(self._model.actor.network)
        if mean_return >= min(self._good_return, self._kept_return):
            self._kept = copy.deepcopy(self._model.actor.state_dict())
            self._kept_return = mean_return
        else:
            self._model.actor.load_state_dict(self._kept)


def finetune(
    network: Network,
    profile: Profile,
    tuning: Tuning,
    *,
    seed: int,
    hold_zeros: bool = True,
    progress: Progress = silent,
) -> Graph:
    """A tuned copy; `network` stays as it is. With `hold_zeros`, pruned weights cannot regrow."""
    generator = torch_stream(seed, "tuning")
    states = watch(network, profile, stream(seed, "tuning states"))
    model = _with_fresh_critic(network, states, generator)
    settings = ppo_settings(profile, _ROUND)
    with Games(profile, settings.envs, stream(seed, "tuning games")) as games:
        learner = Ppo(
            model,
            TrainingGames(games, settings),
            settings,
            horizon=tuning.steps,
            generator=generator,
            device=network.device,
        )
        learner.optimiser = torch.optim.Adam(
            [
                {"params": model.actor.parameters(), "lr": _FIRST_RATE},
                {"params": model.critic.parameters(), "lr": _CRITIC_RATE},
            ]
        )
        model.actor.requires_grad_(False)
        while learner.steps < _WARM_UP_SHARE * tuning.steps:
            learner.iterate()
            progress(min(learner.steps / tuning.steps, 1), "fitting a value head")
        model.actor.requires_grad_(True)
        if hold_zeros:
            model.actor.hold_zeros()
        _tune(learner, model, _Trials(model, profile, seed), states, tuning, progress)
    return descendant(model.to_graph(), network.graph)


def _tune(
    learner: Ppo,
    model: InheritedActorCritic,
    trials: _Trials,
    states: Observations,
    tuning: Tuning,
    progress: Progress,
) -> None:
    first, rate = _log_probs(model, states), _FIRST_RATE
    while learner.steps < tuning.steps:
        before = _log_probs(model, states)
        for _ in range(_ROUNDS_BETWEEN_TRIALS):
            changed = float((first.argmax(1) != before.argmax(1)).double().mean())
            ahead = changed > tuning.max_change * learner.steps / tuning.steps
            learner.optimiser.param_groups[0]["lr"] = rate * _BRAKE if ahead else rate
            learner.iterate()
            after = _log_probs(model, states)
            if not ahead:
                rate = _steered(rate, before, after, tuning.divergence)
            before = after
            progress(min(learner.steps / tuning.steps, 1), "fine-tuning")
            if learner.steps >= tuning.steps:
                break
        trials.keep_or_undo()


def _steered(rate: float, before: Tensor, after: Tensor, divergence: float) -> float:
    """The next round's learning rate, from the log-probabilities around the last one."""
    moved = float((before.exp() * (before - after)).sum(1).mean())
    # The divergence grows with the square of the step. Correcting half of it damps the noise.
    factor = np.clip((divergence / max(moved, 1e-12)) ** 0.25, 0.5, 4)
    return min(rate * float(factor), _MAX_RATE)


def _log_probs(model: InheritedActorCritic, states: Observations) -> Tensor:
    return (scores_of(model.actor.network, states).double() * model.scale).log_softmax(1)
