"""The ways in which one question about a file could be answered, each with its oddness."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from flare.formats.reading import Choices
from flare.formats.refusal import RefusalError, quoted

USUAL = 1.0
"""Readings within this oddness of each other are equally believable until they have played."""
_MAX_ODDNESS = 3.75
_MAX_OPTIONS = 14


class Option(NamedTuple):
    oddness: float
    choices: Choices
    inferred: tuple[str, ...] = ()


def one_of(key: str, oddness: dict[str, float]) -> list[Option]:
    return [Option(odd, {key: value}, (key,)) for value, odd in oddness.items()]


def overridden(options: Iterable[Option], fixed: Choices) -> list[Option]:
    """With the fixed answers in place of their own."""
    return likeliest(
        Option(
            option.oddness,
            {key: fixed.get(key, value) for key, value in option.choices.items()},
            tuple(key for key in option.inferred if key not in fixed),
        )
        for option in options
    )


def combined(questions: Iterable[Sequence[Option]]) -> list[Option]:
    """One answer to each question."""
    options = [Option(0, {})]
    for answers in questions:
        options = likeliest(
            Option(a.oddness + b.oddness, a.choices | b.choices, a.inferred + b.inferred)
            for a in options
            for b in answers
        )
    return options


def likeliest(options: Iterable[Option]) -> list[Option]:
    """In order and without repeats. The first has an oddness of 0."""
    unique: dict[tuple[tuple[str, str], ...], Option] = {}
    for option in sorted(options, key=lambda option: option.oddness):
        unique.setdefault(tuple(option.choices.items()), option)
    kept = list(unique.values())[:_MAX_OPTIONS]
    shifted = (option._replace(oddness=option.oddness - kept[0].oddness) for option in kept)
    return [option for option in shifted if option.oddness <= _MAX_ODDNESS]


def bad_choice(key: str, value: str, wanted: str) -> RefusalError:
    return RefusalError(f"cannot be read with {key}={quoted(value)}: {key} takes {wanted}.")


def word(choices: Choices, key: str, allowed: Sequence[str]) -> str:
    """The first of `allowed` is the default."""
    if (value := choices.get(key, allowed[0])) not in allowed:
        raise bad_choice(key, value, " or ".join(allowed))
    return value


def number(choices: Choices, key: str, default: float, *, least: float) -> float:
    try:
        value = float(choices.get(key, default))
    except ValueError:
        value = float("nan")
    if not least <= value <= 1e9:
        raise bad_choice(key, choices[key], f"a number from {least:g} to 1e9")
    return value
