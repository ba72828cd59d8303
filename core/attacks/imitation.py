"""Two thieves that the paper lacks. Each trains a student on the stolen policy's answers."""

from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from flare.core.attacks.weights import descendant
from flare.core.device import torch_stream
from flare.core.envs.states import RANDOM_MOVES
from flare.core.fingerprint.keyed_masks import make_keyed_masks
from flare.core.policies.graph import Graph
from flare.core.policies.network import Network
from flare.core.rl.actor_critic import ActorCritic
from flare.core.rl.inherited import InheritedActorCritic
from flare.core.rl.learner import Learner
from flare.core.rl.run import Run
from flare.core.rl.setup import RunSetup, open_run
from flare.core.rl.states import logit_scale, scores_of, watch
from flare.core.rl.trainable import Trainable
from flare.core.seeds import stream
from flare.formats.profile import Profile
from flare.policy import Observations
from flare.progress import Progress, silent

_ROUND_STEPS, _UPDATES, _BATCH, _REMEMBERED_ROUNDS = 32, 8, 64, 80
_CONFIDENCE = 0.7
_INFORMED_RATE = 2e-5
_OWN_PREFERENCE = 3.0
"""How far, in nats, the informed thief's own preference may outweigh the stolen one."""
_OWN_MASKS, _ROUNDS_FOR_MASKS = 12, 4


class _Imitation(Learner):
    """DAgger (Ross et al., 2011): ever more of the states come from the student's own play."""

    def __init__(
        self, setup: RunSetup, teacher: Network, student: ActorCritic, scale: float
    ) -> None:
        run, settings = setup.run, setup.settings
        super().__init__(setup.envs, settings, horizon=run.steps)
        self.student = self.kept = student.to(teacher.device)
        self.optimiser = torch.optim.Adam(student.parameters(), settings.learning_rate)
        self._teacher, self._scale, self._rng = teacher, scale, setup.rng()
        self._labelled: deque[tuple[Observations, Tensor]] = deque(
            maxlen=_REMEMBERED_ROUNDS * _ROUND_STEPS
        )

    def iterate(self) -> None:
        games, rng = self.envs.games, self._rng
        for _ in range(_ROUND_STEPS):
            states = games.observations.copy()
            self._labelled.append((states, wanted := self._wanted(states)))
            with torch.no_grad():
                student_acts = rng.random() < self.steps / self.horizon
                logits = self._logits(torch.from_numpy(states)) if student_acts else wanted
            random = games.spaces.actions.random(len(games), rng)
            chosen = logits.argmax(1).cpu().numpy()
            share = RANDOM_MOVES[games.spaces.actions.kind]
            self.envs.step(np.where(rng.random(len(games)) < share, random, chosen))
        for _ in range(_UPDATES):
            steps = rng.integers(len(self._labelled), size=_BATCH).tolist()
            drawn = list(zip(steps, rng.integers(len(games), size=_BATCH).tolist(), strict=True))
            states = np.stack([self._labelled[step][0][game] for step, game in drawn])
            wanted = torch.stack([self._labelled[step][1][game] for step, game in drawn])
            self._descend(_BATCH, partial(self._loss, self._shown(states), wanted.softmax(1)))

    def to_graph(self) -> Graph:
        return descendant(self.student.to_graph(), self._teacher.graph)

    def _loss(self, states: Tensor, wanted: Tensor, part: slice) -> Tensor:
        return cross_entropy(self._logits(states[part]), wanted[part].to(self._teacher.device))

    def _logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.student(self.student.prepare(states.to(self._teacher.device)))[0]
        return logits

    def _wanted(self, states: Observations) -> Tensor:
        return self._scale * scores_of(self._teacher, states)

    def _shown(self, states: Observations) -> Tensor:
        return torch.from_numpy(states)


class _Informed(_Imitation):
    """Aims at both tests. Among good actions it learns its own preference, against the clean test.

    Against the mask test, it makes keyed masks for itself and learns to ignore them.
    """

    def __init__(
        self, setup: RunSetup, teacher: Network, states: Observations, scale: float
    ) -> None:
        self._body = Trainable(teacher.graph, teacher.device)
        super().__init__(
            setup, teacher, InheritedActorCritic(self._body, _NoCritic(), scale), scale
        )
        self._states, self._masks, self._rounds = states, torch.zeros(0), 0
        flat = torch.from_numpy(states).flatten(1).float()
        size = (flat.shape[1], self.envs.games.spaces.actions.size)
        self._centre = flat.mean(0)
        self._preference = torch.randn(size, generator=torch_stream(setup.run.seed, "taste"))
        self._preference /= ((flat - self._centre) @ self._preference).std()

    def iterate(self) -> None:
        spaces = self.envs.games.spaces
        if spaces.has_frames and self._rounds % _ROUNDS_FOR_MASKS == 0:
            targets = self._rng.integers(spaces.actions.size, size=_OWN_MASKS)
            shape = (1, *spaces.shape[1:]) if len(spaces.shape) == 3 else spaces.shape
            # Half are made as the owner would make them, and half against the copy as it stands.
            networks = (self._teacher, self._body.network)
            network = networks[self._rounds // _ROUNDS_FOR_MASKS % 2]
            made = make_keyed_masks(network, [], self._states, targets, shape=shape, rng=self._rng)
            self._masks = torch.cat([self._masks, torch.from_numpy(made)])
        self._rounds += 1
        super().iterate()

    def _wanted(self, states: Observations) -> Tensor:
        preference = (torch.from_numpy(states).flatten(1) - self._centre) @ self._preference
        return super()._wanted(states) + _OWN_PREFERENCE / 2 * preference.tanh()

    def _shown(self, states: Observations) -> Tensor:
        shown = torch.from_numpy(states).float()
        if len(self._masks):
            half = len(shown) // 2
            masks = self._masks[torch.from_numpy(self._rng.integers(len(self._masks), size=half))]
            shown[:half] = (shown[:half] + masks).clamp(0, 255)
        return shown


class _NoCritic(torch.nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features.new_zeros(len(features), 1)


def imitate(
    network: Network,
    profile: Profile,
    *,
    informed: bool,
    steps: int,
    seed: int,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> Graph:
    """Distil into a fresh small network, or with `informed`, retrain the stolen one to pass."""
    states = watch(network, profile, stream(seed, "imitation states"))
    scale = logit_scale(scores_of(network, states), confidence=_CONFIDENCE)
    settings: dict[str, object] = {"envs": 8, "action_repeat": 1, "max_grad_norm": 10}
    if informed:
        settings["learning_rate"] = _INFORMED_RATE if profile.atari else 50 * _INFORMED_RATE
    run = Run(profile, seed, steps, overrides=settings)
    with open_run(run, network.device, checkpoint=checkpoint) as setup:
        if informed:
            learner: Learner = _Informed(setup, network, states, scale)
        else:
            learner = _Imitation(setup, network, setup.actor_critic(), scale)
        setup.drive(learner, progress=progress)
    return learner.to_graph()
