"""Opening an installation: all that a request or a job works with."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from flare.app.blobs import Blobs, open_blobs
from flare.app.database import Clock, Database, known_revisions, system_clock
from flare.app.encryption.service import open_ring
from flare.app.engines import open_engine
from flare.app.log.service import start_log
from flare.app.log.tables import Head
from flare.app.outbound.connections import Outbound, open_outbound
from flare.app.sealing import KeyRing
from flare.app.settings import Settings
from flare.errors import FlareError


@dataclass(frozen=True)
class Resources:
    settings: Settings
    database: Database
    blobs: Blobs
    ring: KeyRing
    outbound: Outbound


@contextmanager
def open_resources(
    settings: Settings, *, clock: Clock = system_clock, sets_up: bool | None = None
) -> Iterator[Resources]:
    """Unlock the secrets. With `sets_up`, first migrate, and start the log if there is none.

    That is the default for SQLite alone, since processes of another version may use PostgreSQL.
    """
    sets_up = settings.database_url is None if sets_up is None else sets_up
    with open_database(settings, clock=clock) as database:
        with naming_the_database(settings):
            ring = _start(database, settings, sets_up=sets_up)
        yield Resources(
            settings, database, open_blobs(settings, ring), ring, open_outbound(settings)
        )


@contextmanager
def open_database(settings: Settings, *, clock: Clock = system_clock) -> Iterator[Database]:
    prepare_folder(settings)
    database = Database(open_engine(settings), clock=clock)
    try:
        yield database
    finally:
        database.engine.dispose()


@contextmanager
def naming_the_database(settings: Settings) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise FlareError(f"Cannot use {settings.database_name}: {cause}.") from error


def prepare_folder(settings: Settings) -> None:
    folders = [settings.data, settings.scratch_folder]
    folders += [] if settings.s3_bucket else [settings.blob_folder]
    try:
        # Each part is private by itself, since the operator may bring a folder that is not.
        for folder in folders:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        if not (settings.database_url or settings.database_file.exists()):
            settings.database_file.touch(mode=0o600)
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise FlareError(f"Cannot write to the data folder {settings.data}: {cause}.") from error


def _start(database: Database, settings: Settings, *, sets_up: bool) -> KeyRing:
    found, known = database.revision(), known_revisions()
    if found is not None and found not in known:
        raise FlareError(
            f"Cannot use {settings.database_name}: it comes from a later version of flare-notary "
            f"(revision {found}). Upgrade this one."
        )
    unready = FlareError(
        f"Cannot use {settings.database_name}: it is not set up for this version. "
        "Run `flare migrate`."
    )
    if found != known[0]:
        if not sets_up:
            raise unready
        database.migrate()
    with database.writing() as db:
        is_new = db.scalar(select(Head.size)) is None
        if is_new and not sets_up:
            raise unready
        ring = open_ring(db, settings)
        if is_new:
            start_log(db, ring, name=settings.service_name)
    return ring
