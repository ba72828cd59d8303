"""These need no key, so they give digests, and the service's own key events, and nothing else."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse
from sqlalchemy import select

from flare.app.database import Db
from flare.app.http.dependencies import Shared
from flare.app.installation.tables import Restore
from flare.app.log import service
from flare.app.log.schemas import (
    EntriesOut,
    EntryOut,
    InclusionOut,
    Index,
    KeyEventsOut,
    LogOut,
    RestoreOut,
)
from flare.app.log.tables import LogEntry
from flare.evidence.checkpoint import ConsistencyProof, verifier_key
from flare.evidence.errors import ProofError
from flare.evidence.keys import public_pem
from flare.evidence.tree import prove_consistency, prove_inclusion

router = APIRouter(prefix="/log", tags=["log"])

_MAX_ENTRIES = 1000


@router.get("")
def get_log(shared: Shared) -> LogOut:
    """The service's identity, its current key, the log's size, and any restores."""
    with shared.database.reading() as db:
        size = service.log_size(db)
        keys = service.service_keys(db)
        restores = db.scalars(select(Restore).order_by(Restore.time)).all()
    key = keys.key_at(size)
    return LogOut(
        service=keys.service,
        size=size,
        public_key=public_pem(key).decode(),
        verifier_key=verifier_key(keys.service, key),
        restores=[RestoreOut(time=row.time, size=row.size) for row in restores],
    )


@router.get("/checkpoint", response_class=PlainTextResponse)
def get_checkpoint(shared: Shared) -> str:
    """The log's size and root, as a C2SP signed note."""
    with shared.database.reading() as db:
        return service.checkpoint(db, shared.ring).note


@router.get("/entries")
def list_entries(
    shared: Shared,
    start: Index = 0,
    limit: Annotated[int, Query(ge=1, le=_MAX_ENTRIES)] = _MAX_ENTRIES,
) -> EntriesOut:
    """The entries from index `start` on, oldest first."""
    page = select(LogEntry).where(LogEntry.position >= start).order_by(LogEntry.position)
    with shared.database.reading() as db:
        return EntriesOut(items=[EntryOut.of(row) for row in db.scalars(page.limit(limit))])


@router.get("/keys")
def list_service_key_events(shared: Shared) -> KeyEventsOut:
    """The statements that added, rotated and revoked the service's keys, oldest first."""
    with shared.database.reading() as db:
        return KeyEventsOut(items=service.key_events(db, service.SERVICE))


@router.get("/inclusion")
def get_inclusion_proof(shared: Shared, index: Index, size: Index) -> InclusionOut:
    """The proof that entry `index` is in the log of `size` entries (RFC 9162 §2.1.3)."""
    with shared.database.reading() as db:
        hashes = prove_inclusion(_nodes(db, size), index=index, size=size)
    return InclusionOut(index=index, size=size, hashes=hashes)


@router.get("/consistency")
def get_consistency_proof(shared: Shared, old_size: Index, new_size: Index) -> ConsistencyProof:
    """The proof that the larger log starts with the smaller (RFC 9162 §2.1.4)."""
    with shared.database.reading() as db:
        hashes = prove_consistency(_nodes(db, new_size), old_size=old_size, new_size=new_size)
    return ConsistencyProof(old_size=old_size, new_size=new_size, hashes=hashes)


def _nodes(db: Db, size: int) -> service.Nodes:
    if size > (reached := service.log_size(db)):
        raise ProofError(f"The log has {reached} entries, not {size}.")
    return service.Nodes(db)
