"""Opening a data folder: all that a request or a job works with."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from alembic.util import CommandError
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from app.blobs import Blobs, open_blobs
from app.database import Clock, Database, sqlite_engine, system_clock
from app.encryption.service import open_ring
from app.log.service import start_log
from app.log.tables import Head
from app.outbound.lines import Outbound, open_outbound
from app.settings import Settings
from core.errors import FlareError
from core.evidence.sealing import KeyRing


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    blobs: Blobs
    ring: KeyRing
    outbound: Outbound


@contextmanager
def open_resources(settings: Settings, *, clock: Clock = system_clock) -> Iterator[Resources]:
    """Make the folder if need be, bring its database up to date, and unlock its secrets."""
    prepare_folder(settings)
    database = Database(sqlite_engine(settings.database_file), clock=clock)
    try:
        ring = _start(database, settings)
        yield Resources(
            settings, database, open_blobs(settings, ring), ring, open_outbound(settings)
        )
    finally:
        database.engine.dispose()


def prepare_folder(settings: Settings) -> None:
    try:
        # Each part is private by itself, since the operator may bring a folder that is not.
        for folder in settings.data, settings.blob_folder, settings.checkpoint_folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        if not settings.database_file.exists():
            settings.database_file.touch(mode=0o600)
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise FlareError(f"Cannot write to the data folder {settings.data}: {cause}.") from error


def _start(database: Database, settings: Settings) -> KeyRing:
    try:
        database.migrate()
        with database.writing() as db:
            ring = open_ring(db, settings)
            if db.scalar(select(Head.size)) is None:
                start_log(db, ring, name=settings.service_name)
        return ring
    except DBAPIError as error:
        raise FlareError(f"Cannot use {settings.database_file}: {error.orig}.") from error
    except CommandError as error:
        raise FlareError(
            f"{settings.database_file} comes from a later version of flare-notary ({error}). "
            "Upgrade this one."
        ) from error
