"""The figures of Tekgul and Asokan's FLARE paper, by game and algorithm."""

from flare.core.rl.settings import Algorithm
from flare.formats.profile import Profile

_ORDER = (Algorithm.A2C, Algorithm.DQN, Algorithm.PPO)
_Figures = tuple[float | None, ...]
_Table = dict[str, tuple[_Figures, _Figures, _Figures]]

MODIFICATIONS = (50, 100, 200, 0.25, 0.5, 0.75, 0.9)
"""Table 1's columns: games of fine-tuning, then shares pruned."""
MODIFIED_AA: _Table = {
    "Pong": (
        (0.95, 0.95, 0.94, 0.94, 0.91, 0.67, 0.28),
        (0.94, 0.89, 0.90, 0.88, 0.66, 0.09, 0.27),
        (0.88, 0.89, 0.88, 0.78, 0.67, 0.65, 0.71),
    ),
    "MsPacman": (
        (0.82, 0.75, 0.62, 0.71, 0.65, 0.72, 0.59),
        (0.23, 0.15, 0.16, 0.38, 0.00, 0.59, 0.42),
        (0.43, 0.11, 0.25, 0.26, 0.33, 0.31, 0.13),
    ),
}
MODIFIED_IMPACT: _Table = {
    "Pong": ((0, 0, 0, 0, 0, 0, 1), (0, 0, 0, 0, 0.8, 1, 1), (0, 0, 0, 0, 0, 1, 1)),
    "MsPacman": (
        (0, 0, 0, 0.39, 0.03, 0.30, 0.73),
        (0.79, 0.83, 0.87, 0.79, 0.74, 0.86, 0.71),
        (0.85, 0.40, 0.51, 0.52, 0.57, 0.62, 0.66),
    ),
}

RADIAL_AA: _Table = {
    "Pong": ((), (0.04, 0.04, 0.84, 0.89), ()),
    "MsPacman": ((), (0.59, 0.29, 0.61, 0.09), ()),
}
"""Table 2: the best and the final agent, from DQN and then from RDQN."""
RADIAL_IMPACT: _Table = {
    "Pong": ((), (0, 0, 0, 0), ()),
    "MsPacman": ((), (-0.16, 0.39, 0.15, 0.55), ()),
}

CLAIM_EPSILONS = (0.05, 0.1, 0.2, 0.5)
CLAIM_AA: _Table = {
    "Pong": ((0.45, 0.49, 0.40, 0.40), (0.37, 0.37, 0.33, 0.40), (0.56, 0.68, 0.76, 0.78)),
    "MsPacman": ((0, 0.03, 0.14, 0.09), (0.23, 0, 0, 0), (0.19, 0.26, 0.38, 0.07)),
}
"""Table 3, on the victim."""

GENERATORS = ("uap", "flare")
GENERATOR_AA: _Table = {
    "Pong": ((0.78, 0.94), (0.12, 0.92), (0.40, 0.98)),
    "MsPacman": ((0.53, 0.64), (), ()),
}
"""Table 4, on states where the clean actions agree."""
GENERATOR_FOOLING: _Table = {
    "Pong": ((0.79, 0.95), (0.69, 0.89), (0.86, 0.91)),
    "MsPacman": ((0.76, 0.68), (), ()),
}

COST: _Table = {"Pong": ((0.02,), (0.01,), (0.02,)), "MsPacman": ((0.20,), (0.28,), (0.18,))}
"""Table 8."""
BEST_THRESHOLD: _Table = {"Pong": ((0.5,),) * 3, "MsPacman": ((0.68,),) * 3}
STOLEN_SHARE: _Table = {"Pong": ((1, 0),) * 3, "MsPacman": ((1, 0),) * 3}
"""Called stolen: the victim itself, and independent agents."""


def published(
    table: _Table, profile: Profile, algorithm: Algorithm, column: int | None
) -> float | None:
    """None where the paper has no such figure."""
    if profile.env not in table or algorithm not in _ORDER or column is None:
        return None
    figures = table[profile.env][_ORDER.index(algorithm)]
    return figures[column] if column < len(figures) else None


def column_of(value: object, columns: tuple[object, ...]) -> int | None:
    return columns.index(value) if value in columns else None
