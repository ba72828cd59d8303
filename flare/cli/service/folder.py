"""For the commands that work on an installation itself, and not through its API."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
def opened(data: Path) -> Iterator["Resources"]:
    """Without migrating: an older server may be running on it."""
    from flare.app.resources import naming_the_database, open_resources
    from flare.app.stores import naming_the_store

    settings = existing_settings(data)
    with (
        naming_the_database(settings),
        naming_the_store(settings),
        open_resources(settings, sets_up=False) as resources,
    ):
        yield resources
