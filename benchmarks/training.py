"""Our PPO on Pong against Stable-Baselines3's.

`flare bench train` compares steps a second. For the processor time to a score of 0, run
`python -m benchmarks.training ours|sb3|sb3-zoo --minutes N`.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import ale_py
import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack
from torch import Tensor, nn

from flare.core.device import pick_device
from flare.core.envs.catalog import resolve_profile
from flare.core.memory import keep_freed_memory
from flare.core.rl.recipes import ppo_settings
from flare.core.rl.run import Run
from flare.core.rl.setup import open_run

_PONG = resolve_profile("Pong")
_TIMED_ROLLOUTS, _LAST_GAMES = 4, 16
_ZOO: dict[str, Any] = {
    **{"n_steps": 128, "n_epochs": 4, "batch_size": 256, "learning_rate": 2.5e-4},
    **{"clip_range": 0.1, "ent_coef": 0.01},
}
"""The RL Zoo's Atari settings, with 8 games. Their decay over 10M steps is left out."""


class _Trainer(NamedTuple):
    iterate: Callable[[], object]
    steps: Callable[[], int]
    scores: Callable[[], list[float]]


class _SmallNetwork(BaseFeaturesExtractor):
    """Our `small` network, with its centred input."""

    centre: Tensor

    def __init__(self, space: gymnasium.spaces.Box, centre: Tensor) -> None:
        super().__init__(space, 128)
        self.register_buffer("centre", centre)
        convolutions = nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU()
        self.layers = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(2592, 128), nn.ReLU())

    def forward(self, frames: Tensor) -> Tensor:
        features: Tensor = self.layers((frames - self.centre) / 32)
        return features


def compare_speed() -> tuple[float, float, int]:
    """Their seconds and ours for the same number of steps. The two take turns."""
    seconds = [0.0, 0.0]
    with _theirs(zoo=False) as theirs, _ours() as ours:
        for turn in range(1 + _TIMED_ROLLOUTS):
            for side, trainer in enumerate((theirs, ours)):
                start = time.perf_counter()
                trainer.iterate()
                seconds[side] += time.perf_counter() - start if turn else 0
        return seconds[0], seconds[1], ours.steps() * _TIMED_ROLLOUTS // (1 + _TIMED_ROLLOUTS)


@contextmanager
def _ours() -> Iterator[_Trainer]:
    with open_run(Run(_PONG, 0, 10**7), pick_device()) as setup:
        learner, envs = setup.learner(), setup.envs
        yield _Trainer(learner.iterate, lambda: envs.steps, lambda: [s for _, s in envs.episodes])


@contextmanager
def _theirs(*, zoo: bool) -> Iterator[_Trainer]:
    gymnasium.register_envs(ale_py)
    ours = ppo_settings(_PONG)
    games = VecFrameStack(make_atari_env("PongNoFrameskip-v4", 8 if zoo else ours.envs, seed=0), 4)
    options = _ZOO
    if not zoo:
        games.reset()
        rng = np.random.default_rng(0)
        seen = [games.step(rng.integers(6, size=ours.envs))[0] for _ in range(50)][10:]
        centre = torch.tensor(np.asarray(seen).mean(axis=(0, 1)), dtype=torch.float32).permute(
            2, 0, 1
        )
        options = {
            **{"n_steps": ours.rollout_steps, "n_epochs": ours.epochs, "gamma": ours.gamma},
            **{"batch_size": ours.minibatch, "learning_rate": ours.learning_rate},
            **{"clip_range": ours.clip, "ent_coef": ours.entropy_weight},
            "policy_kwargs": {
                "features_extractor_class": _SmallNetwork,
                "features_extractor_kwargs": {"centre": centre.contiguous()},
                "normalize_images": False,
                "net_arch": [],
            },
        }
    model = PPO("CnnPolicy", games, seed=0, **options)
    try:
        yield _Trainer(
            lambda: model.learn(1, reset_num_timesteps=False),
            lambda: model.num_timesteps,
            lambda: [episode["r"] for episode in model.ep_info_buffer or ()],
        )
    finally:
        games.close()


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=("ours", "sb3", "sb3-zoo"))
    parser.add_argument("--minutes", type=float, default=60, help="Of processor time, at most.")
    given = parser.parse_args()
    keep_freed_memory()
    start, spent, score = time.process_time(), 0.0, -21.0
    with _ours() if given.side == "ours" else _theirs(zoo=given.side == "sb3-zoo") as trainer:
        while score < 0 and spent < 60 * given.minutes:
            trainer.iterate()
            spent = time.process_time() - start
            score = float(np.mean(trainer.scores()[-_LAST_GAMES:] or [score]))
            record = {"seconds": round(spent), "steps": trainer.steps(), "score": round(score, 1)}
            print(json.dumps({"side": given.side, **record}), flush=True)


if __name__ == "__main__":
    _main()
