import numpy as np
import torch

from flare.core.envs.catalog import resolve_profile
from flare.core.policies.building import Builder
from flare.core.policies.network import Network
from flare.core.rl.run import Run
from flare.core.rl.settings import Algorithm

CPU = torch.device("cpu")
_DQN = {"learning_starts": 64, "target_period": 100, "steps_per_update": 8, "lookahead": 1}
_DQN |= {"batch": 32, "exploration_steps": 500, "dueling": True}
QUICK = {
    Algorithm.PPO: {"rollout_steps": 32, "minibatch": 64},
    Algorithm.A2C: {"rollout_steps": 8},
    Algorithm.DQN: _DQN,
    Algorithm.NOISY_DQN: _DQN,
}


def quick_run(env="Cue", algorithm=Algorithm.PPO, *, steps=256, stop_at=None, **overrides):
    settings = {"envs": 4, "hidden_units": 16, "reward_scale": 1} | QUICK[algorithm] | overrides
    return Run(resolve_profile(env), 1, steps, stop_at, overrides=settings, algorithm=algorithm)


def linear(weights, bias=None, sigma=None):
    """A network of one dense layer. `sigma` makes it noisy."""
    weights = np.array(weights, dtype=np.float32)
    operands = {"weight": weights, "bias": np.array(bias or [0] * len(weights), np.float32)}
    builder = Builder(weights.shape[1:])
    builder.add("Gemm", operands, transB=1)
    if sigma is not None:
        builder.add_sigmas({name: np.full_like(v, sigma) for name, v in operands.items()})
    return Network(builder.graph(), CPU)
