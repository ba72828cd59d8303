"""Attacks as text: `name` or `name:value`. Needs no torch."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from flare.errors import FlareError

__all__ = [
    "ATTACKS",
    "MAX_USEFUL_IMPACT",
    "Attack",
    "Needs",
    "Stage",
    "Step",
    "parse_steps",
    "split_attacks",
    "steps_in",
]


MAX_USEFUL_IMPACT = 0.4
"""An evasion counts only where it costs the thief less than this share of the return."""


class Stage(Enum):
    """Where an attack sits. An observation passes INPUT, WEIGHTS, CHOICE, then ACTION."""

    WEIGHTS = auto()
    INPUT = auto()
    CHOICE = auto()
    ACTION = auto()


class Needs(Enum):
    FRAMES = "image observations"
    VECTORS = "vector observations"


@dataclass(frozen=True)
class Attack:
    stage: Stage
    summary: str
    default: str
    bounds: tuple[float, float] | None = None
    """For a number, both ends included. Where the ends are integers, so is the value."""
    words: tuple[str, ...] = ()
    needs: Needs | None = None


_PRESETS = ("gentle", "hard")


def _training(summary: str) -> Attack:
    return Attack(Stage.WEIGHTS, f"{summary}, for this many steps", "20000", (100, 100_000_000))


ATTACKS = {
    "finetune": Attack(Stage.WEIGHTS, "PPO; pruned weights stay zero", "gentle", words=_PRESETS),
    "regrow": Attack(Stage.WEIGHTS, "PPO; pruned weights may regrow", "gentle", words=_PRESETS),
    "ppo": _training("go on with PPO at 1/100 of its rate"),
    "a2c": _training("go on with A2C at 1/100 of its rate"),
    "dqn": _training("go on with DQN at 1/100 of its rate"),
    "noisy-dqn": _training("add weight noise, then tune with DQN"),
    "radial": _training("RADIAL-DQN, keeping the best agent"),
    "distil": _training("teach a fresh network"),
    "informed": _training("train against both keyed tests"),
    "prune": Attack(Stage.WEIGHTS, "zero this share of the weights", "0.3", (0.0, 1.0)),
    "quantise": Attack(Stage.WEIGHTS, "round weights to this many bits", "8", (2, 16)),
    "noise": Attack(Stage.WEIGHTS, "weight noise, in standard deviations", "0.05", (0.0, 10.0)),
    "permute": Attack(Stage.WEIGHTS, "shuffle hidden units", ""),
    "round": Attack(
        Stage.INPUT, "round pixels to multiples of this", "32", (1, 128), needs=Needs.FRAMES
    ),
    "blur": Attack(Stage.INPUT, "Gaussian blur, in pixels", "0.5", (0.0, 10.0), needs=Needs.FRAMES),
    "snap": Attack(
        Stage.INPUT, "reset pixels this near the background", "16", (0, 255), needs=Needs.FRAMES
    ),
    "grid": Attack(
        Stage.INPUT,
        "round features, in standard deviations",
        "0.1",
        (0.0, 10.0),
        needs=Needs.VECTORS,
    ),
    "sample": Attack(Stage.CHOICE, "sample actions at this temperature", "1", (0.001, 1000.0)),
    "draw": Attack(Stage.CHOICE, "draw noisy layers' weights anew for each action", ""),
    "foresight": Attack(
        Stage.CHOICE,
        "Visual Foresight; on an alarm, this chance of the second best action",
        "0",
        (0.0, 1.0),
        needs=Needs.FRAMES,
    ),
    "random": Attack(Stage.ACTION, "play this share of actions at random", "0.1", (0.0, 1.0)),
    "fire": Attack(
        Stage.ACTION, "change the FIRE button", "flip", words=("flip", "hold", "release", "random")
    ),
}
_ALIASES = {"int8": "quantise:8"}


@dataclass(frozen=True)
class Step:
    name: str
    value: str

    @property
    def attack(self) -> Attack:
        return ATTACKS[self.name]


def parse_steps(texts: Sequence[str]) -> list[Step]:
    """Raises FlareError for an unknown name or a bad value."""
    steps = [_parse(text) for text in texts]
    choices = [step.name for step in steps if step.attack.stage is Stage.CHOICE]
    if len(choices) > 1:
        raise FlareError(
            f"A way to choose is listed twice ({', '.join(choices)}), but an action is chosen once."
        )
    return steps


def steps_in(text: str) -> list[str]:
    """The steps of one copy, written as `finetune:hard + snap`."""
    return [step.strip() for step in text.split("+")]


def split_attacks(steps: Sequence[str]) -> tuple[list[str], list[str]]:
    """The steps that change weights, and the rest.

    Under one seed, applying the first and then the second gives what applying all at once does.
    """
    weights: list[str] = []
    wrappers: list[str] = []
    for text, step in zip(steps, parse_steps(steps), strict=True):
        (weights if step.attack.stage is Stage.WEIGHTS else wrappers).append(text)
    return weights, wrappers


def _parse(text: str) -> Step:
    name, colon, value = _ALIASES.get(text.strip(), text.strip()).partition(":")
    if name not in ATTACKS:
        close = difflib.get_close_matches(name, ATTACKS, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        known = ", ".join((*ATTACKS, *_ALIASES))
        raise FlareError(f"Unknown attack {text!r}.{hint} The attacks are {known}.")
    attack = ATTACKS[name]
    if colon and (wanted := _objection(attack, value)):
        raise FlareError(f"The attack {name!r} takes {wanted}, but got {value!r}.")
    return Step(name, value or attack.default)


def _objection(attack: Attack, value: str) -> str | None:
    """What the attack takes, if `value` is not that."""
    if attack.bounds is None:
        if not attack.words:
            return "no value"
        return None if value in attack.words else f"one of {', '.join(attack.words)}"
    low, high = attack.bounds
    whole = isinstance(low, int)
    try:
        fits = low <= (int(value) if whole else float(value)) <= high
    except ValueError:
        fits = False
    return None if fits else f"a {'whole ' if whole else ''}number from {low:,.10g} to {high:,.10g}"
