"""Attacks on a DQN while it learns (Behzadan and Munir). Its rewards stay true."""

import numpy as np
import torch
from numpy.typing import NDArray

from flare.core.attacks.perturbation import PerturbationBound
from flare.core.device import torch_stream
from flare.core.experiments.attacks.fgsm import gradient_signs
from flare.core.rl.dqn import Dqn
from flare.core.rl.setup import RunSetup
from flare.core.seeds import stream
from flare.policy import Observations, Policy


class Poisoned(Dqn):
    """With probability `share`, it acts on and stores a state crafted on its target network."""

    def __init__(self, setup: RunSetup, bound: PerturbationBound, share: float) -> None:
        run, settings = setup.run, setup.dqn_settings
        super().__init__(
            setup.q_network(), setup.envs, settings, horizon=run.steps, rng=setup.rng()
        )
        self._bound, self._share = bound, share
        self._poisoning_rng = stream(run.seed, "poisoning")
        self._attacker = torch_stream(run.seed, "attacker's noise")

    def _acted_on(self, states: Observations) -> Observations:
        hit = self._poisoning_rng.random(len(states)) < self._share
        if hit.any():
            states, network = states.copy(), self.target.body.network
            signs = gradient_signs(network, torch.from_numpy(states[hit]), self._attacker)
            states[hit] = self._bound.observations(states[hit], signs)
        return states


class Induced(Dqn):
    """Each next state is shaped to favour the action of `adversary`.

    The attacker never reads this learner's weights. It trains a replica on the same transitions.
    """

    def __init__(self, setup: RunSetup, bound: PerturbationBound, adversary: Policy) -> None:
        run, settings, envs = setup.run, setup.dqn_settings, setup.envs
        super().__init__(setup.q_network(), envs, settings, horizon=run.steps, rng=setup.rng())
        rng = stream(run.seed, "replica")
        model = setup.fresh_q_network(bool(self.model.body.sigmas), rng)
        self.replica = Dqn(model, envs, settings, horizon=run.steps, rng=rng)
        self.replica.replay = self.replay
        self._bound, self._adversary = bound, adversary
        self._attacker = torch_stream(run.seed, "attacker's noise")

    def keep_replica(self) -> None:
        """From now on, checkpoints hold the replica's weights too."""
        self.kept.add_module("replica", self.replica.kept)

    def update(self) -> None:
        super().update()
        self.replica.update()

    def copy_target(self) -> None:
        super().copy_target()
        self.replica.copy_target()

    def _revealed(self, following: Observations, terminal: NDArray[np.bool_]) -> Observations:
        if terminal.all():
            return following
        live, network = following[~terminal], self.replica.target.body.network
        wanted = torch.from_numpy(self._adversary.act(live))
        signs = gradient_signs(network, torch.from_numpy(live), self._attacker, labels=wanted)
        shown = following.copy()
        shown[~terminal] = self._bound.observations(live, -signs)
        return shown
