"""Whether the storage that requests and jobs need is there."""

import tempfile
from collections.abc import Callable

from obstore.exceptions import BaseError as BlobStoreError
from sqlalchemy import exc

from flare.app.installation.watermark import installation_of
from flare.app.resources import Resources
from flare.app.stores import naming_the_store, probe

OUTAGES = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.InternalError,
    exc.TimeoutError,
    BlobStoreError,
    OSError,
)
"""What storage raises when it is busy, full or down."""


def storage_state(resources: Resources) -> dict[str, bool]:
    def database() -> None:
        with resources.database.reading() as db:
            installation_of(db)

    def disk() -> None:
        with tempfile.TemporaryFile(dir=resources.settings.data, buffering=0) as file:
            file.write(bytes(2**16))

    return {
        "database": _works(database),
        "blobs": _works(lambda: probe(resources.blobs.store)),
        "disk": _works(disk),
    }


def require_blobs(resources: Resources) -> None:
    """At a start, so that a wrong bucket is named then and not by the first upload."""
    with naming_the_store(resources.settings):
        probe(resources.blobs.store)


def _works(check: Callable[[], None]) -> bool:
    try:
        check()
    except OUTAGES:
        return False
    return True
