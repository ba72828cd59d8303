"""RADIAL-DQN (Oikarinen et al., 2021): fine-tuning for certified robustness."""

from pathlib import Path

import torch
from torch import Tensor

from flare.core.attacks.bounds import check_bounded, score_bounds
from flare.core.attacks.perturbation import PerturbationBound, bound_in_play
from flare.core.attacks.retraining import short_run, tuning_run
from flare.core.attacks.weights import descendant
from flare.core.envs.games import spaces_of
from flare.core.envs.rollout import play
from flare.core.policies.graph import Graph
from flare.core.policies.network import Network
from flare.core.rl.dqn import Dqn
from flare.core.rl.replay import Batch
from flare.core.rl.settings import Algorithm
from flare.core.rl.setup import RunSetup, open_run
from flare.core.rl.trainable import Trainable
from flare.core.seeds import stream
from flare.formats.profile import Profile
from flare.progress import Progress, silent

_KAPPA = 0.8
_SETTINGS = {
    "learning_rate": 1.25e-4,
    "double": True,
    "buffer": 20_000,
    "learning_starts": 5_000,
    "target_period": 4_000,
}
_RAMP_SHARE = 4 / 4.5
_TEST_STEPS, _FEWEST_TESTS = 100_000, 3
_PIXEL_EPSILON, _VECTOR_EPSILON = 1 / 255, 0.05


def ramp(share: float) -> float:
    """The share of the full ε: smooth at first, then in a line."""
    return 256 * share**4 / 13 if share < 0.25 else min((16 * share - 3) / 13, 1.0)


def adversarial_loss(values: Tensor, actions: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """How far worse actions can overtake the stored one, weighed by how much worse they are."""
    gaps = (values.gather(1, actions[:, None]) - values).clamp(min=0).detach()
    overlaps = (high - low.gather(1, actions[:, None]) + gaps / 2).clamp(min=0)
    return (gaps * overlaps).sum(1).mean()


class Radial(Dqn):
    """It also keeps the weights that played best in its tests, and prefers the later on a tie."""

    best_return: Tensor

    def __init__(
        self, setup: RunSetup, bound: PerturbationBound, episodes: int, max_steps: int
    ) -> None:
        run, settings = setup.run, setup.dqn_settings
        super().__init__(
            setup.q_network(), setup.envs, settings, horizon=run.steps, rng=setup.rng()
        )
        self._bound, self._run, self._test_games = bound, run, (episodes, max_steps)
        self.best = Trainable(self.to_graph(), setup.device).requires_grad_(False)
        self.best_return = torch.tensor(-torch.inf)
        self.kept.add_module("best", self.best)
        self.kept.register_buffer("best_return", self.best_return)

    def iterate(self) -> None:
        before, period = self.steps, min(_TEST_STEPS, -(-self.horizon // _FEWEST_TESTS))
        super().iterate()
        if self.steps // period > before // period or self.steps >= self.horizon:
            episodes, max_steps = self._test_games
            network, rng = self.model.body.network, stream(self._run.seed, "radial tests")
            played = play(
                network, self._run.profile, episodes=episodes, rng=rng, max_steps=max_steps
            )
            if played.returns.mean() >= float(self.best_return):
                self.best_return.fill_(played.returns.mean())
                self.best.load_state_dict(self.model.body.state_dict())

    def _loss(self, batch: Batch, values: Tensor, errors: Tensor) -> Tensor:
        start = self.settings.learning_starts
        size = ramp(max(self.steps - start, 0) / max(_RAMP_SHARE * self.horizon - start, 1))
        radius = size * self._bound.size.to(values.device)
        low, high = score_bounds(
            self.model.body.network, batch.states - radius, batch.states + radius
        )
        scale = self.model.scale
        robustness = adversarial_loss(values, batch.actions, scale * low, scale * high)
        usual = torch.minimum(errors.square(), errors.abs()).mean()
        return _KAPPA * usual + (1 - _KAPPA) * robustness


def radial(
    network: Network,
    profile: Profile,
    *,
    steps: int,
    seed: int,
    episodes: int = 10,
    max_steps: int = 5_000,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> tuple[Graph, Graph]:
    """The best agent and the final one. A run shorter than the paper's shrinks every schedule."""
    check_bounded(network.graph)
    epsilon = _PIXEL_EPSILON if spaces_of(profile).has_frames else _VECTOR_EPSILON
    bound = bound_in_play(epsilon, network, profile, stream(seed, "radial states"))
    run = short_run(tuning_run(Algorithm.DQN, profile, steps=steps, seed=seed, settings=_SETTINGS))
    with open_run(run, network.device, start=network.graph, checkpoint=checkpoint) as setup:
        learner = Radial(setup, bound, episodes, max_steps)
        setup.drive(learner, progress=progress)
    best, final = learner.best.to_graph(), learner.to_graph()
    return descendant(best, network.graph), descendant(final, network.graph)
