"""Moving rows and blobs between installations, whatever holds them. Nothing is decrypted."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import obstore
from obstore.store import ObjectStore
from sqlalchemy import select

from flare.app.database import Db
from flare.app.tables import Base

_ROWS_AT_ONCE = 500
_BLOBS_AT_ONCE = 4


def copy_rows(source: Db, target: Db) -> None:
    for table in Base.metadata.sorted_tables:
        rows = source.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
        for batch in rows.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in batch])


def copy_blobs(source: ObjectStore, target: ObjectStore, paths: Iterable[str]) -> set[str]:
    """Give those that were copied: a running service may have deleted some meanwhile."""

    def copy(path: str) -> str | None:
        content = None
        with suppress(FileNotFoundError):
            content = obstore.get(source, path).bytes()
        if content is None:
            return None
        obstore.put(target, path, content, max_concurrency=2)
        return path

    with ThreadPoolExecutor(_BLOBS_AT_ONCE) as threads:
        return set(filter(None, threads.map(copy, paths)))
