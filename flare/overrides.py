"""Settings that a user gives as KEY=VALUE."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from flare.errors import FlareError

_Model = TypeVar("_Model", bound=BaseModel)


def pairs(
    words: Iterable[str] | None, *, error: type[FlareError] = FlareError
) -> dict[str, object]:
    parsed: dict[str, object] = {}
    for word in words or []:
        key, equals, value = word.partition("=")
        if not equals:
            raise error(f"Expected KEY=VALUE, got {word!r}.")
        parsed[key.strip()] = value.strip()
    return parsed


def as_words(values: Mapping[str, object] | None) -> list[str]:
    return [f"{key}={value}" for key, value in (values or {}).items()]


def validated(
    model: type[_Model],
    values: Mapping[str, object],
    *,
    of: str,
    error: type[FlareError] = FlareError,
) -> _Model:
    """`of` opens the message, as in "Training setting 'gamma': …"."""
    try:
        return model.model_validate(values)
    except ValidationError as refusal:
        fault = refusal.errors()[0]
        raise error(
            f"{of} setting {fault['loc'][0]!r}: {fault['msg']}. "
            f"The settings are {', '.join(model.model_fields)}."
        ) from refusal
