"""Trains families of related and unrelated agents, to measure a verdict rule on.

`python -m benchmarks.train_families FOLDER` writes `FOLDER/{tuning,held-out}/TASK/RECIPE-SEED/`,
and goes on where it stopped. Choose thresholds on the tuning families only. Each family holds:

- `owner`, and its fine-tunes `tuned-10`, `tuned-50` and `tuned-100` (percent more steps);
- `twin`: a stranger that began from the owner's initial weights and saw other episodes;
- `same-seed`: a stranger with the owner's seed for everything, and another learning rate;
- `early-owner`, `early-twin` and `early-same-seed`: the same after a fifth of the steps;
- `observations.npy` (the owner's states, shuffled) and `returns.tsv`.

Agents are ONNX files with the normaliser inside. Different families are strangers to each other.
"""

import argparse
import itertools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from gymnasium.spaces import Box
from onnx import helper, numpy_helper
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

_GAMES_AT_ONCE, _OBSERVATIONS = 8, 4000
_ALGORITHMS: dict[str, tuple[Callable[..., BaseAlgorithm], dict[str, Any]]] = {
    "ppo": (PPO, {"n_steps": 128, "batch_size": 128, "n_epochs": 6}),
    "a2c": (A2C, {"n_steps": 8}),
    "sac": (SAC, {"batch_size": 128, "gradient_steps": 2, "learning_starts": 512}),
    "dqn": (DQN, {"train_freq": 1, "gradient_steps": 2, "target_update_interval": 256}),
}
_INITIALISERS: dict[str, Callable[[Tensor], object]] = {
    "orthogonal": lambda weight: nn.init.orthogonal_(weight, 2**0.5),
    "uniform": lambda weight: nn.init.kaiming_uniform_(weight, 5**0.5),
    "glorot": nn.init.xavier_uniform_,
    "normal": lambda weight: nn.init.normal_(weight, std=weight.shape[1] ** -0.5),
}


class Recipe(NamedTuple):
    algorithm: str
    initialiser: str
    activation: type[nn.Module]
    widths: tuple[int, ...]
    learning_rate: float
    steps: int = 20_480


RECIPES = {
    "glorot": Recipe("ppo", "glorot", nn.Tanh, (64, 64), 3e-4),
    "wide-normal": Recipe("ppo", "normal", nn.ReLU, (256, 256), 3e-4),
    "slow-orthogonal": Recipe("ppo", "orthogonal", nn.Tanh, (64, 64), 5e-5),
    "slow-wide-glorot": Recipe("ppo", "glorot", nn.ReLU, (256, 256), 3e-5),
    "deep-uniform": Recipe("ppo", "uniform", nn.ReLU, (128, 128, 128), 3e-4),
    "deep-normal": Recipe("ppo", "normal", nn.Tanh, (64, 64, 64), 3e-4),
    "orthogonal": Recipe("ppo", "orthogonal", nn.Tanh, (64, 64), 3e-4, 40_960),
    "a2c": Recipe("a2c", "orthogonal", nn.Tanh, (64, 64), 7e-4, 40_960),
    "sac": Recipe("sac", "uniform", nn.ReLU, (128, 128), 1e-3, 10_240),
    "dqn": Recipe("dqn", "uniform", nn.ReLU, (64, 64), 1e-3),
}
_TUNING = (
    ("Hopper-v5", "glorot"),
    ("LunarLander-v3", "slow-wide-glorot"),
    ("Hopper-v5", "wide-normal"),
    ("CartPole-v1", "a2c"),
    ("HalfCheetah-v5", "slow-orthogonal"),
    ("LunarLander-v3", "dqn"),
    ("Pendulum-v1", "sac"),
    ("LunarLander-v3", "deep-normal"),
    ("HalfCheetah-v5", "deep-uniform"),
    ("Acrobot-v1", "glorot"),
    ("Hopper-v5", "a2c"),
    ("LunarLander-v3", "orthogonal"),
    ("Swimmer-v5", "orthogonal"),
    ("Acrobot-v1", "deep-uniform"),
)
_HELD_OUT = (
    ("Walker2d-v5", "glorot"),
    ("LunarLanderContinuous-v3", "wide-normal"),
    ("InvertedPendulum-v5", "slow-orthogonal"),
    ("Reacher-v5", "deep-uniform"),
    ("BipedalWalker-v3", "a2c"),
    ("CartPole-v1", "dqn"),
    ("Walker2d-v5", "slow-wide-glorot"),
    ("Reacher-v5", "sac"),
    ("LunarLander-v3", "glorot"),
    ("InvertedPendulum-v5", "deep-normal"),
    ("LunarLanderContinuous-v3", "orthogonal"),
    ("BipedalWalker-v3", "deep-normal"),
    ("Acrobot-v1", "a2c"),
    ("Hopper-v5", "deep-uniform"),
)


def _actor(model: Any) -> list[nn.Module]:
    """The modules between a normalised observation and the action, in order."""
    if isinstance(model, DQN):
        return list(model.q_net.q_net)
    if isinstance(model, SAC):
        return [*model.actor.latent_pi, model.actor.mu, nn.Tanh()]
    return [*model.policy.mlp_extractor.policy_net, model.policy.action_net]


def _normaliser(model: BaseAlgorithm) -> Any:
    return model.get_vec_normalize_env()


def _start(task: str, recipe: Recipe, seed: int, episodes_seed: int) -> BaseAlgorithm:
    """An untrained agent: `seed` fixes its initial weights, `episodes_seed` all other chance."""
    algorithm, settings = _ALGORITHMS[recipe.algorithm]
    widths = list(recipe.widths)
    # Only the actor is judged, so a small critic saves time.
    shape = widths if algorithm is DQN else {"pi": widths, "vf": [64], "qf": [64, 64]}
    network: dict[str, Any] = {"net_arch": shape, "activation_fn": recipe.activation}
    if algorithm is not A2C:
        network["optimizer_kwargs"] = {"fused": True}
    model = algorithm(
        "MlpPolicy",
        VecNormalize(make_vec_env(task, _GAMES_AT_ONCE)),
        learning_rate=recipe.learning_rate,
        policy_kwargs=network,
        seed=seed,
        device="cpu",
        **settings,
    )
    layers = [module for module in _actor(model) if isinstance(module, nn.Linear)]
    # PyTorch and Keras draw the output layer like any other, so an agent that learned little
    # still acts as its initial weights do. The other two keep the library's small output layer.
    for layer in layers if recipe.initialiser in {"uniform", "glorot"} else layers[:-1]:
        _INITIALISERS[recipe.initialiser](layer.weight)
        if recipe.initialiser == "uniform":
            nn.init.uniform_(layer.bias, -(layer.in_features**-0.5), layer.in_features**-0.5)
    model.set_random_seed(episodes_seed)
    return model


def _export(model: BaseAlgorithm, path: Path) -> None:
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def add(operator: str, *values: Any, **attributes: Any) -> None:
        inputs = [nodes[-1].output[0] if nodes else "obs"]
        for value in values:
            inputs.append(f"c{len(constants)}")
            constants.append(numpy_helper.from_array(np.asarray(value, np.float32), inputs[-1]))
        nodes.append(helper.make_node(operator, inputs, [f"x{len(nodes)}"], **attributes))

    normaliser = _normaliser(model)
    add("Sub", normaliser.obs_rms.mean)
    add("Div", np.sqrt(normaliser.obs_rms.var + normaliser.epsilon))
    add("Clip", -normaliser.clip_obs, normaliser.clip_obs)
    for module in _actor(model):
        if isinstance(module, nn.Linear):
            add("Gemm", module.weight.detach().numpy(), module.bias.detach().numpy(), transB=1)
            outputs = module.out_features
        else:
            add("Relu" if isinstance(module, nn.ReLU) else "Tanh")
    name = "scores"
    if isinstance(model.action_space, Box):
        name, limit = "action", model.action_space.high.max()
        add("Mul", limit) if isinstance(model, SAC) else add("Clip", -limit, limit)
    nodes[-1].output[0] = name
    shapes = {"obs": len(normaliser.obs_rms.mean), name: outputs}
    source, result = (
        helper.make_tensor_value_info(key, onnx.TensorProto.FLOAT, ["N", size])
        for key, size in shapes.items()
    )
    graph = helper.make_graph(nodes, "policy", [source], [result], constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def _play(model: BaseAlgorithm, task: str, states_wanted: int) -> tuple[float, list[Any]]:
    """The mean return of at least four games, and the states seen."""
    games = make_vec_env(task, 2, seed=0)
    states: list[Any] = []
    returns: list[float] = []
    seen: Any = games.reset()
    while len(returns) < 4 or len(states) < states_wanted:
        states.extend(seen)
        actions, _ = model.predict(_normaliser(model).normalize_obs(seen), deterministic=True)
        seen, _, _, notes = games.step(actions)
        returns += [note["episode"]["r"] for note in notes if "episode" in note]
    return float(np.mean(returns)), states


def train_family(task: str, recipe: Recipe, seed: int, folder: Path) -> None:
    """Writes one family into `folder`, which must exist."""
    faster = recipe._replace(learning_rate=recipe.learning_rate * 1.5)
    tuned = [(110, "tuned-10"), (150, "tuned-50"), (200, "tuned-100")]
    runs = {
        "owner": (recipe, seed, tuned),
        "twin": (recipe, seed + 500, []),
        "same-seed": (faster, seed, []),
    }
    returns = []
    for run, (settings, episodes_seed, later) in runs.items():
        model = _start(task, settings, seed, episodes_seed)
        for percent, name in [(20, f"early-{run}"), (100, run), *later]:
            steps = recipe.steps * percent // 100 - model.num_timesteps
            model.learn(steps, reset_num_timesteps=False)
            _export(model, folder / f"{name}.onnx")
            if name in {"owner", "twin"}:
                score, states = _play(model, task, _OBSERVATIONS if name == "owner" else 0)
                returns.append(f"{name}\t{score:.0f}\n")
            if name == "owner":
                shuffled = np.random.default_rng(seed).permutation(np.array(states, np.float32))
                np.save(folder / "observations.npy", shuffled[:_OBSERVATIONS])
    (folder / "returns.tsv").write_text("".join(returns))


def _families(rounds: int) -> Iterator[tuple[str, str, str, int]]:
    """Tuning and held-out families in turn, each with a seed of its own."""
    seeds = itertools.count(1000, 1000)
    for _ in range(rounds):
        for tuning, held_out in zip(_TUNING, _HELD_OUT, strict=True):
            yield "tuning", *tuning, next(seeds)
            yield "held-out", *held_out, next(seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train families of agents.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=2, help="seeds for each task and recipe")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.distributions.Distribution.set_default_validate_args(False)
    unfinished = options.folder / "unfinished"
    for part, task, recipe, seed in _families(options.rounds):
        folder = options.folder / part / task / f"{recipe}-{seed}"
        if not folder.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir(parents=True)
            train_family(task, RECIPES[recipe], seed, unfinished)
            folder.parent.mkdir(parents=True, exist_ok=True)
            print(unfinished.rename(folder), flush=True)


if __name__ == "__main__":
    main()
