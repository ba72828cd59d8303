"""The public log, as a reader who does not trust the server sees it."""

from collections.abc import Iterator
from pathlib import Path

from flare.client._errors import ApiError, AuditError
from flare.client._home import Home, KeptReceipt
from flare.client._transport import Transport
from flare.client.types import LogAudit
from flare.evidence.audit import MAX_AUDIT_BYTES, Audit, audit_log, checkpoint_of, parse_trusted
from flare.evidence.checkpoint import ConsistencyProof, parse_checkpoint
from flare.evidence.entries import Entry, Logged, entry_for
from flare.evidence.errors import EvidenceError, ProofError
from flare.evidence.files import read_file
from flare.evidence.key_history import ServiceKeys
from flare.evidence.keys import PublicKey, key_id
from flare.evidence.statements import Receipt
from flare.files import write_atomically

_DAMAGED = "urn:flare-notary:problem:damaged"
_REFUSED = 422


def service_key_events(transport: Transport) -> list[Logged]:
    return [Logged.from_json(item) for item in transport.send("GET", "/log/keys")["items"]]


def run_audit(transport: Transport, home: Home, state: Path, key: PublicKey | None) -> LogAudit:
    """Raise AuditError, and leave `state` as it is, unless the log holds."""
    previous = None
    if state.exists():
        previous = parse_trusted(read_file(state, max_bytes=MAX_AUDIT_BYTES))
    old_size = None if previous is None else checkpoint_of(previous).size
    try:
        # Receipts are read first: one that arrives later may lie beyond the checkpoint.
        receipts = list(home.receipts(transport.send("GET", "/log")["service"]))
        head = parse_checkpoint(transport.fetch("/log/checkpoint").decode(errors="replace"))
        events = service_key_events(transport)
        current = ServiceKeys(events).key_at(head.size)
        proof = None
        if old_size is not None and 0 < old_size < head.size:
            sizes = {"old_size": old_size, "new_size": head.size}
            proof = ConsistencyProof.from_bytes(transport.fetch("/log/consistency", query=sizes))
        audit = audit_log(
            key or current,
            head,
            _entries(transport, head.size),
            service_keys=events,
            previous=previous,
            proof=proof,
        )
        for file, kept in receipts:
            _require_logged(kept, audit, file)
    except EvidenceError as error:
        raise AuditError(str(error), state) from error
    except ApiError as error:
        # Each request is for something that the checkpoint promises, so a refusal is a fault too.
        if error.problem["type"] != _DAMAGED and error.status != _REFUSED:
            raise
        raise AuditError(str(error), state) from error
    write_atomically(state, audit.to_bytes())
    return {
        "service": head.origin,
        "size": head.size,
        "previous_size": old_size,
        "key_id": key_id(current),
        "receipts": len(receipts),
        "state": str(state),
    }


def _entries(transport: Transport, size: int) -> Iterator[Entry]:
    index = 0
    while index < size:
        items = transport.send("GET", "/log/entries", query={"start": index})["items"]
        if not items:
            return
        for item in items:
            if item.pop("index", None) != index:
                raise ProofError(f"Log entry {index} was deleted.")
            yield Entry.from_json(item)
            index += 1


def _require_logged(kept: KeptReceipt, audit: Audit, file: Path) -> None:
    index = Receipt.read(kept.receipt).index
    if audit.leaf(index) != entry_for(kept.registration).leaf_hash():
        raise ProofError(f"Log entry {index} is not the registration that {file} proves it was.")
