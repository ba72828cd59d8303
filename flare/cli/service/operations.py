"""Setting up, saving and checking an installation."""

from flare.cli.service.folder import DEFAULT_DATA, Data
from flare.cli.terminal import say


def migrate(data: Data = DEFAULT_DATA) -> None:
    """Bring the database up to this version. The first time, make the keys and start the log."""
    from app.resources import open_resources
    from app.settings import load_settings

    settings = load_settings(data)
    with open_resources(settings, sets_up=True) as resources:
        say(f"The database is at revision {resources.database.revision()}.")
    say(f"Every server and worker needs the encryption key, {settings.key_ring_file}. Back it up.")
