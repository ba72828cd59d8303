"""For the commands that work on a server's data folder itself."""

from pathlib import Path
from typing import TYPE_CHECKING

from core.errors import FlareError

if TYPE_CHECKING:
    from app.settings import Settings


def existing_settings(data: Path) -> "Settings":
    """A mistyped folder must not become a new service."""
    from app.settings import load_settings

    settings = load_settings(data)
    if not settings.database_file.exists():
        raise FlareError(f"{data} is not a server's data folder: it has no database.")
    return settings
