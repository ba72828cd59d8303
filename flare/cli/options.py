"""Options that several commands share, and reading what they name."""

from pathlib import Path
from typing import Annotated

import typer

from core.errors import FlareError, PolicyFileError
from core.policies.limits import MAX_POLICY_BYTES

Env = Annotated[str, typer.Option("--env", help="The game or task, such as Pong or CartPole-v1.")]
ProfileSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--profile", metavar="KEY=VALUE", help="Set a field of the environment profile. Repeatable."
    ),
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]
Json = Annotated[bool, typer.Option("--json", help="Write only JSON lines to standard output.")]


def pairs(settings: list[str] | None) -> dict[str, object]:
    """KEY=VALUE words as a mapping."""
    parsed: dict[str, object] = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals:
            raise FlareError(f"Expected KEY=VALUE, got {setting!r}.")
        parsed[key.strip()] = value.strip()
    return parsed


def read_policy_file(path: Path) -> bytes:
    """Refuses a file over the limit without reading it all."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_POLICY_BYTES + 1)
    except OSError as error:
        raise PolicyFileError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_POLICY_BYTES:
        raise PolicyFileError(f"{path} is over the limit of {MAX_POLICY_BYTES // 2**20} MiB.")
    return data
