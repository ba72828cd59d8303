"""Auditing the log: does it hold what its checkpoint says, and all that it held before?"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal

from flare.evidence.checkpoint import (
    Checkpoint,
    ConsistencyProof,
    parse_checkpoint,
    verify_extension,
)
from flare.evidence.entries import Entry, Logged, entry_for
from flare.evidence.errors import FormatError, KeyUseError, ProofError
from flare.evidence.key_history import ServiceKeys
from flare.evidence.keys import PublicKey, key_id
from flare.evidence.merkle import HASH_BYTES, root_of
from flare.evidence.records import Bytes, Count, Record

MAX_AUDIT_BYTES = 2**29


class KeyEntry(Record):
    index: Count
    entry: Entry


class Audit(Record):
    """What an auditor keeps. With the leaf hashes, any earlier checkpoint is checked offline."""

    format: Literal["urn:flare-notary:audit:v1"] = "urn:flare-notary:audit:v1"
    checkpoint: str
    leaves: Bytes
    key_entries: tuple[KeyEntry, ...]
    service_keys: tuple[Logged, ...]

    def leaf(self, index: int) -> bytes:
        """Empty beyond the end."""
        return self.leaves[index * HASH_BYTES : (index + 1) * HASH_BYTES]

    def root_at(self, size: int) -> bytes:
        return root_of(self.leaf(index) for index in range(size))

    def verify(self) -> ServiceKeys:
        """Check that the parts agree with the checkpoint. Returns the service's keys."""
        head, keys = parse_checkpoint(self.checkpoint), ServiceKeys(self.service_keys)
        keys.verify_checkpoint(head)
        if len(self.leaves) != head.size * HASH_BYTES or self.root_at(head.size) != head.root:
            raise ProofError("The entries do not hash to the checkpoint's root: one was changed.")
        if any(self.leaf(kept.index) != kept.entry.leaf_hash() for kept in self.key_entries):
            raise ProofError("A key entry of the audit is not in the log.")
        logged = [(k.index, k.entry) for k in self.key_entries if k.entry.concerns_service_key]
        if logged != [(event.index, entry_for(event.envelope)) for event in self.service_keys]:
            raise ProofError("The service's key events are not the ones in its log.")
        return keys


Trusted = Audit | Checkpoint


def parse_trusted(data: bytes) -> Trusted:
    """Read a saved audit or a bare checkpoint."""
    if data.lstrip().startswith(b"{"):
        return Audit.from_bytes(data, max_bytes=MAX_AUDIT_BYTES)
    try:
        return parse_checkpoint(data.decode())
    except UnicodeDecodeError as error:
        raise FormatError("This is neither a saved audit nor a checkpoint.") from error


def checkpoint_of(trusted: Trusted) -> Checkpoint:
    return parse_checkpoint(trusted.checkpoint) if isinstance(trusted, Audit) else trusted


def audit_log(
    key: PublicKey,
    checkpoint: Checkpoint,
    entries: Iterable[Entry],
    *,
    service_keys: Sequence[Logged],
    previous: Trusted | None = None,
    proof: ConsistencyProof | None = None,
) -> Audit:
    """Raises EvidenceError with the cause, or returns what to keep for the next audit.

    `entries` runs from index 0: only a full pass finds an old entry edited in the database.
    `proof` leads from `previous` to `checkpoint`. The entries decide that too, so it is optional;
    if given, it must hold. Entries and key events beyond the checkpoint are ignored.
    """
    # 1. A key that the auditor trusts, or one linked to it, signed the checkpoint.
    events = tuple(event for event in service_keys if event.index < checkpoint.size)
    keys = ServiceKeys(events)
    if key_id(key) not in keys.lives:
        raise KeyUseError(f"Key {key_id(key)} is not a key of the service {keys.service!r}.")
    keys.verify_checkpoint(checkpoint)

    # 2. It is the same log as before, and no shorter.
    old = None if previous is None else checkpoint_of(previous)
    if old is not None:
        keys.require_service(old.origin)
        if checkpoint.size < old.size:
            raise ProofError(f"The log shrank from {old.size} entries to {checkpoint.size}.")

    # 3. The entries are the ones that the checkpoint covers.
    leaves, key_entries = bytearray(), []
    for index, entry, leaf in _read_entries(entries, checkpoint.size, previous):
        leaves += leaf
        if entry.keys or entry.concerns_service_key:
            key_entries.append(KeyEntry(index=index, entry=entry))
    audit = Audit(
        checkpoint=checkpoint.note,
        leaves=bytes(leaves),
        key_entries=tuple(key_entries),
        service_keys=events,
    )
    audit.verify()

    # 4. They start with the history that was seen before.
    if old is not None:
        if audit.root_at(old.size) != old.root:
            raise ProofError(f"The log's first {old.size} entries were rewritten.")
        if proof is not None:
            verify_extension(old, checkpoint, proof.hashes)
    return audit


def _read_entries(
    entries: Iterable[Entry], size: int, previous: Trusted | None
) -> Iterator[tuple[int, Entry, bytes]]:
    count = 0
    for index, entry in enumerate(islice(entries, size)):
        leaf = entry.leaf_hash()
        if isinstance(previous, Audit) and previous.leaf(index) not in (leaf, b""):
            raise ProofError(f"Log entry {index} was changed or deleted since the last audit.")
        yield index, entry, leaf
        count += 1
    if count < size:
        raise ProofError(f"The log has {count} entries, but its checkpoint covers {size}.")
