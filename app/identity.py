"""Which installation a database is: a new one, the one that ran here, a moved one or a copy."""

from pathlib import Path

from sqlalchemy import select

from flare.app.database import Db
from flare.app.encryption.service import install_ring, key_file, open_ring
from flare.app.installation.locations import known_locations, watermarks_here
from flare.app.installation.tables import Installation, new_installation_id
from flare.app.installation.watermark import EARLIEST, Watermark, installation_of, latest
from flare.app.log.tables import Head
from flare.app.settings import Settings
from flare.errors import FlareError


def identify(db: Db, settings: Settings, *, may_be_rolled_back: bool) -> Path | None:
    """Give the database an id of its own, and refuse one that is behind what this machine saw.

    For a copy of a data folder, return the original's folder.
    """
    service = db.scalar(select(Head.service))
    here = watermarks_here(settings, service) if service else []
    if db.scalar(select(Installation.id)) is None:
        db.add(_first_release(here) if service else Installation.new(db.now))
    installation = installation_of(db)
    watermarks = [Watermark(settings, installation.id), *here]
    if not may_be_rolled_back:
        for watermark in watermarks:
            watermark.require_reached(installation)
    if original := _original(settings, installation.id):
        _separate(db, settings, installation, original)
    Watermark(settings, installation.id).record(max(installation.changed_at, latest(watermarks)))
    return original


def _first_release(here: list[Watermark]) -> Installation:
    """Its database has no id. Where the service has run since, it is an earlier state of that."""
    last = max(here, key=lambda watermark: latest([watermark]), default=None)
    own_id = last.installation_id if last else new_installation_id()
    return Installation(id=own_id, changed_at=EARLIEST)


def _original(settings: Settings, installation_id: str) -> Path | None:
    for known in [] if settings.database_url else known_locations(settings):
        if known.installation_id == installation_id and known.is_another_folder(settings):
            return known.folder
    return None


def _separate(db: Db, settings: Settings, installation: Installation, original: Path) -> None:
    """The key is in its new place before the new id is committed."""
    if settings.s3_bucket:
        raise FlareError(
            f"{settings.data} is a copy of {original}, and could change its blobs in the bucket. "
            "Use `flare backup` and `flare restore`, with another bucket."
        )
    ring = open_ring(db, settings, key_file(settings, installation.id))
    installation.id = new_installation_id()
    install_ring(ring, key_file(settings, installation.id))
