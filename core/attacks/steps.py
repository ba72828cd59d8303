"""Attacks as text: `name`, `name:value` or `name:value@0,3`. Needs no torch."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from flare.errors import FlareError
from flare.formats.profile import ActionKind

__all__ = [
    "ATTACKS",
    "Attack",
    "Needs",
    "Stage",
    "Step",
    "parse_steps",
    "split_attacks",
    "steps_in",
]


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
    actions: ActionKind | None = None
    """The only kind that it works on, if so."""


_DISCRETE = ActionKind.DISCRETE


def _training(summary: str, actions: ActionKind | None = _DISCRETE) -> Attack:
    summary += ", for this many steps"
    return Attack(Stage.WEIGHTS, summary, "20000", (100, 100_000_000), actions=actions)


def _tuning(summary: str) -> Attack:
    return Attack(Stage.WEIGHTS, summary, "gentle", words=("gentle", "hard"), actions=_DISCRETE)


ATTACKS = {
    "finetune": _tuning("PPO; pruned weights stay zero"),
    "regrow": _tuning("PPO; pruned weights may regrow"),
    "ppo": _training("go on with PPO at 1/100 of its rate"),
    "a2c": _training("go on with A2C at 1/100 of its rate"),
    "dqn": _training("go on with DQN at 1/100 of its rate"),
    "noisy-dqn": _training("add weight noise, then tune with DQN"),
    "radial": _training("RADIAL-DQN, keeping the best agent"),
    "distil": _training("teach a fresh network", None),
    "informed": _training("train against both keyed tests"),
    "prune": Attack(Stage.WEIGHTS, "zero this share of the weights", "0.3", (0.0, 1.0)),
    "quantise": Attack(Stage.WEIGHTS, "round weights to this many bits", "8", (2, 16)),
    "noise": Attack(Stage.WEIGHTS, "weight noise, in standard deviations", "0.05", (0.0, 10.0)),
    "permute": Attack(Stage.WEIGHTS, "shuffle hidden units", ""),
    "rescale": Attack(Stage.WEIGHTS, "scale ReLU units and flip tanh units", ""),
    "round": Attack(
        Stage.INPUT, "round pixels to multiples of this", "32", (1, 128), needs=Needs.FRAMES
    ),
    "blur": Attack(Stage.INPUT, "Gaussian blur, in pixels", "0.5", (0.0, 10.0), needs=Needs.FRAMES),
    "snap": Attack(
        Stage.INPUT, "reset pixels this near the background", "16", (0, 255), needs=Needs.FRAMES
    ),
    "grid": Attack(
        Stage.INPUT,
        "round features, in standard deviations; grid:0.1@0,3 rounds only those two",
        "0.1",
        (0.0, 10.0),
        needs=Needs.VECTORS,
    ),
    "clip": Attack(
        Stage.INPUT,
        "clip features, this share of states at each end; takes @ as grid does",
        "0.01",
        (0.0, 0.5),
        needs=Needs.VECTORS,
    ),
    "sample": Attack(
        Stage.CHOICE, "sample actions at this temperature", "1", (0.001, 1000.0), actions=_DISCRETE
    ),
    "draw": Attack(Stage.CHOICE, "draw noisy layers' weights anew for each action", ""),
    "foresight": Attack(
        Stage.CHOICE,
        "Visual Foresight; on an alarm, this chance of the second best action",
        "0",
        (0.0, 1.0),
        needs=Needs.FRAMES,
        actions=_DISCRETE,
    ),
    "random": Attack(Stage.ACTION, "play this share of actions at random", "0.1", (0.0, 1.0)),
    "action-noise": Attack(
        Stage.ACTION,
        "Gaussian noise on actions, in their standard deviations",
        "0.1",
        (0.0, 10.0),
        actions=ActionKind.CONTINUOUS,
    ),
    "fire": Attack(
        Stage.ACTION, "change the FIRE button", "flip", words=("flip", "hold", "release", "random")
    ),
}
_FEATURES = re.compile(r"\d{1,7}(,\d{1,7})*", re.ASCII)
_ALIASES = {"int8": "quantise:8"}


@dataclass(frozen=True)
class Step:
    name: str
    value: str
    features: tuple[int, ...] = field(default=(), repr=False)
    """The only ones that it changes, if any are listed."""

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
    step, at, features = text.strip().partition("@")
    name, colon, value = _ALIASES.get(step, step).partition(":")
    if name not in ATTACKS:
        close = difflib.get_close_matches(name, ATTACKS, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        known = ", ".join((*ATTACKS, *_ALIASES))
        raise FlareError(f"Unknown attack {text!r}.{hint} The attacks are {known}.")
    attack = ATTACKS[name]
    if colon and (wanted := _objection(attack, value)):
        raise FlareError(f"The attack {name!r} takes {wanted}, but got {value!r}.")
    if at and (attack.needs is not Needs.VECTORS or not _FEATURES.fullmatch(features)):
        raise FlareError(
            f"Cannot read {text!r}. Only grid and clip take @, and then the numbers of features, "
            "counted from 0, as in grid:0.1@0,3."
        )
    return Step(name, value or attack.default, tuple(map(int, features.split(","))) if at else ())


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
