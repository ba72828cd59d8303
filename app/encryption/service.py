"""Opening the key ring at a start, and rotating it."""

import os

from sqlalchemy import select, text

from flare.app.blobs import open_blobs
from flare.app.database import Database, Db
from flare.app.engines import APPLICATION
from flare.app.log.tables import Head
from flare.app.sealing import KeyRing, create_key_ring, load_key_ring
from flare.app.settings import Settings
from flare.app.signing.tables import ServiceKey
from flare.app.stores import naming_the_store, open_store, paths_in
from flare.app.webhooks.service import reseal_secrets
from flare.errors import FlareError
from flare.evidence.errors import SealError
from flare.evidence.files import replace_secret_file


def open_ring(db: Db, settings: Settings) -> KeyRing:
    """Raise SealError unless the ring opens the data. Make one only where there is no data."""
    file = settings.key_ring_file
    if not file.exists():
        if db.scalar(select(Head.size)) is None and not _holds_blobs(settings):
            return create_key_ring(file)
        raise SealError(
            f"The encryption key {file} is missing, and the service holds encrypted data. "
            "Restore the file, or point FLARE_ENCRYPTION_KEY_FILE at it. A new key could not read "
            "the data, so none was made."
        )
    ring = load_key_ring(file)
    try:
        for key in db.scalars(select(ServiceKey)):
            key.unseal(ring)
    except SealError as error:
        raise SealError(f"{file} is the wrong encryption key for this data. {error}") from error
    return ring


def rotate_ring(database: Database, settings: Settings) -> int:
    """Encrypt everything under a new key, and return the number of blobs. No server may run.

    The file holds the old keys until the last step, so a rotation that is cut short loses nothing.
    """
    _require_alone(database, settings)
    ring = load_key_ring(settings.key_ring_file).rotated()
    replace_secret_file(settings.key_ring_file, ring.to_text().encode())
    count = open_blobs(settings, ring).reseal()
    with database.writing() as db:
        for key in db.scalars(select(ServiceKey)):
            key.sealed = ring.reseal(key.sealed, context=key.context)
        reseal_secrets(db, ring)
    # The blob store does not flush, and after a power cut old blobs would need the old key.
    os.sync()
    replace_secret_file(settings.key_ring_file, ring.without_old_keys().to_text().encode())
    return count


def _require_alone(database: Database, settings: Settings) -> None:
    """A process that holds the old ring would go on writing what the new one cannot read."""
    if settings.database_url is None:
        return  # The caller holds the data folder's lock.
    others = text(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
        "AND application_name = :name AND pid <> pg_backend_pid()"
    )
    with database.reading() as db:
        if db.scalar(others, {"name": APPLICATION}):
            raise FlareError("A server or a worker is using the database. Stop them all first.")


def _holds_blobs(settings: Settings) -> bool:
    with naming_the_store(settings):
        return any(paths_in(open_store(settings)))
