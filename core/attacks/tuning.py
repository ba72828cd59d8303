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

from core.attacks.impact import measure_baseline
from core.attacks.states import logit_scale, scores_of, watch
from core.attacks.weights import derive
from core.envs.games import Games
from core.envs.profile import Profile
from core.errors import FlareError
from core.policies.graph import Graph
from core.policies.network import Network
from core.policies.policy import Observations
from core.progress import Progress, silent
from core.rl.actor_critic import ActorCritic, initialise, perceptron
from core.rl.ppo import Ppo
from core.rl.settings import ppo_settings
from core.seeds import draw_seed, stream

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


class _StolenActorCritic(ActorCritic):
    """The critic reads the actor's last hidden layer, but sends no gradient into it."""

    # Rounding to 8 bits would drown the gaps between Q-values.
    tolerates_bfloat16 = False

    def __init__(self, network: Network, states: Observations, generator: torch.Generator) -> None:
        super().__init__()
        graph = network.graph
        self.network = Network(graph, network.device)
        self._names = _learnt_tensors(graph)
        self.actor = nn.ParameterList(self.network.weights[name] for name in self._names)
        self.network.weights.update(zip(self._names, self.actor, strict=True))
        self.scale = logit_scale(scores_of(network, states), confidence=_CONFIDENCE)
        self._outputs = (graph.output, graph.layers[-1].inputs[0])
        with torch.no_grad():
            features = self.network.run(torch.tensor(states), self._outputs)[1].flatten(1)
        self._centre = features.mean(0)
        self._spread = (features - self._centre).std().clamp(min=1e-6)
        head = nn.Linear(_CRITIC_UNITS, 1)
        self.critic = nn.Sequential(*perceptron(features.shape[1:], _CRITIC_UNITS), head)
        initialise(self.critic, generator, gains={head: 0.01})

    def prepare(self, observations: Tensor) -> Tensor:
        return observations

    def forward(self, prepared: Tensor) -> tuple[Tensor, Tensor]:
        scores, features = self.network.run(prepared, self._outputs)
        values = self.critic((features.detach().flatten(1) - self._centre) / self._spread)
        return scores * self.scale, values.squeeze(1)

    def to_graph(self) -> Graph:
        pairs = zip(self._names, self.actor, strict=True)
        return derive(self.network.graph, {n: w.detach().cpu().numpy().copy() for n, w in pairs})


class _Trials:
    """Keeps the latest weights that played well, or the best ones until some do."""

    def __init__(self, model: _StolenActorCritic, profile: Profile, seed: int) -> None:
        episodes, max_steps = (2, 500) if profile.atari else (8, 1000)
        self._model = model
        self._baseline = measure_baseline(
            model.network, profile, seed=seed, episodes=episodes, max_steps=max_steps
        )
        span = abs(self._baseline.original - self._baseline.worst)
        self._good_return = self._baseline.original - _MAX_TRIAL_IMPACT * span
        self._kept: dict[str, Tensor] = {}
        self._kept_return = -math.inf

    def keep_or_undo(self) -> None:
        mean_return = self._baseline.mean_return(self._model.network)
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
    if not network.graph.layers:
        raise FlareError("This network has no convolution or dense layer to fine-tune.")
    generator = torch.Generator().manual_seed(draw_seed(stream(seed, "tuning")))
    states = watch(network, profile, stream(seed, "tuning states"))
    model = _StolenActorCritic(network, states, generator)
    settings = ppo_settings(profile, _ROUND)
    with Games(profile, settings.envs, stream(seed, "tuning games")) as games:
        learner = Ppo(model, games, settings, generator=generator, device=network.device)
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
            _hold_zeros(model.network)
        _tune(learner, model, _Trials(model, profile, seed), states, tuning, progress)
    return model.to_graph()


def _tune(
    learner: Ppo,
    model: _StolenActorCritic,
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


def _learnt_tensors(graph: Graph) -> list[str]:
    """Weights and biases. The constants that scale inputs are no part of them."""
    products = {layer.outputs[0] for layer in graph.layers}
    biases = [n for n in graph.nodes if n.op == "Add" and not products.isdisjoint(n.inputs)]
    names = (name for node in (*graph.layers, *biases) for name in node.inputs)
    return [name for name in dict.fromkeys(names) if name in graph.tensors]


def _hold_zeros(network: Network) -> None:
    """Adam never moves a weight whose gradient has always been zero."""
    for name in {layer.inputs[1] for layer in network.graph.layers}:
        weights = network.weights[name]
        if not (kept := weights != 0).all():
            weights.register_hook(kept.mul)  # type: ignore[no-untyped-call]


def _log_probs(model: _StolenActorCritic, states: Observations) -> Tensor:
    return (scores_of(model.network, states).double() * model.scale).log_softmax(1)
