"""How the agents of a pool are trained. Needs no torch."""

from flare.core.rl.recipes import ppo_settings
from flare.core.rl.settings import Architecture
from flare.core.seeds import stream
from flare.formats.profile import Profile

__all__ = ["pool_budget", "pool_overrides"]

_BUDGETS = {
    "Pong": (800_000, 18.0),
    "CartPole-v1": (100_000, 495.0),
    "Acrobot-v1": (150_000, -90.0),
    "MountainCar-v0": (300_000, -120.0),
    "LunarLander-v3": (400_000, 200.0),
}
_ATARI_STEPS = 2_000_000
_OTHER_STEPS = 500_000


def pool_budget(profile: Profile) -> tuple[int, float | None]:
    """The most steps to train for, and the return at which to stop, where a good one is known."""
    return _BUDGETS.get(profile.env, (_ATARI_STEPS if profile.atari else _OTHER_STEPS, None))


def pool_overrides(profile: Profile, seed: int) -> dict[str, object]:
    """Settings near the recipe, so that a pool's agents differ in more than their seed."""
    recipe = ppo_settings(profile)
    widths = (48, 64, 96, 128) if recipe.network is Architecture.MLP else (96, 128, 192)
    choices: dict[str, tuple[float, ...]] = {
        "hidden_units": widths,
        "learning_rate": _multiples(recipe.learning_rate, 0.7, 1, 1.3),
        "entropy_weight": _multiples(recipe.entropy_weight, 0.5, 1, 1.5),
        "clip": _multiples(recipe.clip, 0.75, 1, 1.25),
    }
    rng = stream(seed, "pool settings")
    return {name: values[rng.integers(len(values))] for name, values in choices.items()}


def _multiples(value: float, *factors: float) -> tuple[float, ...]:
    return tuple(float(f"{value * factor:.3g}") for factor in factors)
