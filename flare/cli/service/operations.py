"""Setting up, saving and checking an installation."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from flare.cli.options import Json
from flare.cli.service.folder import DEFAULT_DATA, Data, opened
from flare.cli.terminal import json_line, say, warn

_SHOWN_FAULTS = 10


def migrate(data: Data = DEFAULT_DATA) -> None:
    """Bring the database up to this version. The first time, make the keys and start the log."""
    from flare.app.health import require_blobs
    from flare.app.resources import open_resources
    from flare.app.settings import load_settings

    settings = load_settings(data)
    with open_resources(settings, sets_up=True) as resources:
        require_blobs(resources)
        say(f"The database is at revision {resources.database.revision()}.")
    say(f"Every server and worker needs the encryption key, {settings.key_ring_file}. Back it up.")


def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder.")], data: Data = DEFAULT_DATA
) -> None:
    """Save the database and the blobs. The service may keep running."""
    from flare.app.maintenance.backup import make_backup

    with opened(data) as resources:
        manifest = make_backup(resources, folder)
    say(f"Saved {manifest.log_size} log entries and {manifest.blobs} blobs in {folder}.")
    say(f"It cannot be restored without {resources.settings.key_ring_file}. Keep that elsewhere.")
    if manifest.missing_blobs:
        warn(
            f"The service has lost {len(manifest.missing_blobs)} blobs. Run `flare doctor`.", "red"
        )
        raise typer.Exit(1)


def restore(
    folder: Annotated[Path, typer.Argument(help="From `flare backup`.")],
    key: Annotated[
        Path | None, typer.Option(help="The service's encryption key, unless it is in place.")
    ] = None,
    data: Data = DEFAULT_DATA,
) -> None:
    """Fill an empty installation from a backup, and check it. This also moves one to PostgreSQL."""
    from flare.app.maintenance.restore import restore_backup
    from flare.app.settings import load_settings
    from flare.app.stores import naming_the_store

    settings = load_settings(data)
    with naming_the_store(settings):
        manifest = restore_backup(folder, settings, key=key)
    say(f"Restored the service as of {manifest.time:%Y-%m-%d %H:%M:%S} UTC.")
    doctor(data)


def doctor(data: Data = DEFAULT_DATA, as_json: Json = False) -> None:
    """Check database, keys, log and blobs against one another. A fault exits 1."""
    from flare.app.maintenance.doctor import examine

    is_sound = True
    with opened(data) as resources:
        for check in examine(resources):
            is_sound &= not check.faults
            if as_json:
                json_line(asdict(check))
                continue
            state = f"{len(check.faults)} faults" if check.faults else "sound"
            say(f"{check.name}: {check.checked} checked, {state}", "red" if check.faults else "")
            for fault in check.faults[:_SHOWN_FAULTS]:
                say(f"  {fault}")
    if url := resources.settings.redis_url:
        from flare.worker.broker import is_reachable

        if not is_reachable(url):
            warn("Redis does not answer at FLARE_REDIS_URL. Jobs wait until it does.", "yellow")
    if not is_sound:
        raise typer.Exit(1)
