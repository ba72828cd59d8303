"""For the commands that work on an installation itself, and not through its API."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flare.cli.terminal import warn
from flare.errors import FlareError

if TYPE_CHECKING:
    from flare.app.resources import Resources
    from flare.app.settings import Settings

DEFAULT_DATA = Path("flare-data")

Data = Annotated[Path, typer.Option(envvar="FLARE_DATA", help="The service's data folder.")]


def existing_settings(data: Path) -> "Settings":
    """A mistyped folder must not become a new service."""
    from flare.app.settings import load_settings

    settings = load_settings(data)
    if not (settings.database_url or settings.database_file.exists()):
        raise FlareError(f"{data} is not a server's data folder: it has no database.")
    return settings


@contextmanager
def opened(
    data: Path, *, may_be_new: bool = False, alone: bool = False, may_be_rolled_back: bool = False
) -> Iterator["Resources"]:
    """With `alone`, no server may use the folder meanwhile.

    SQLite is migrated only while no server has the folder, since that could be an older one.
    """
    from flare.app.database import known_revisions
    from flare.app.errors import ConflictError
    from flare.app.settings import load_settings
    from flare.app.startup import (
        naming_the_database,
        open_database,
        open_resources,
        prepare_folder,
        sole_server,
    )
    from flare.app.stores import naming_the_store

    settings = load_settings(data) if may_be_new else existing_settings(data)
    prepare_folder(settings)
    with naming_the_database(settings), naming_the_store(settings), ExitStack() as stack:
        sets_up, is_old = False, False
        if settings.database_url is None:
            with open_database(settings) as database:
                revision = database.revision()
            sets_up = may_be_new and revision is None
            is_old = revision in known_revisions()[1:]
        if is_old:
            with suppress(ConflictError), sole_server(settings), open_database(settings) as old:
                old.migrate()
        if alone:
            stack.enter_context(sole_server(settings))
        resources = stack.enter_context(
            open_resources(settings, sets_up=sets_up, may_be_rolled_back=may_be_rolled_back)
        )
        warn_of_copy(resources)
        yield resources


def warn_of_copy(resources: "Resources") -> None:
    if original := resources.copied_from:
        settings = resources.settings
        warn(
            f"{settings.data} is a copy of {original}. From now on it is an installation of its "
            f"own, with the encryption key {settings.key_ring_file}. Both sign as the same "
            "service, so let users reach only one of them.",
            "yellow",
        )


def key_advice(resources: "Resources") -> str | None:
    """What an operator must hear about the encryption key at a start."""
    settings = resources.settings
    if settings.key_in_data_folder.exists():
        command = shlex.join(["flare", "encryption", "move", "--data", str(settings.data)])
        return (
            "The encryption key lies in the data folder, so a copy of the folder exposes every "
            f"secret. Stop the service, and run `{command}`."
        )
    return key_place(settings.key_ring_file) if resources.is_new else None


def key_place(file: Path) -> str:
    return (
        f"The encryption key is {file}. Nothing can be read without it, and no backup of the data "
        "holds it, so back it up separately."
    )
