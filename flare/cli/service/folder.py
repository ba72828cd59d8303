"""For the commands that work on an installation itself, and not through its API."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.errors import FlareError

if TYPE_CHECKING:
    from app.settings import Settings

DEFAULT_DATA = Path("flare-data")

Data = Annotated[Path, typer.Option(envvar="FLARE_DATA", help="The service's data folder.")]


def existing_settings(data: Path) -> "Settings":
    """A mistyped folder must not become a new service."""
    from app.settings import load_settings

    settings = load_settings(data)
    if not (settings.database_url or settings.database_file.exists()):
        raise FlareError(f"{data} is not a server's data folder: it has no database.")
    return settings
