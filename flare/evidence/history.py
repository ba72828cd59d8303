"""Comparing a bundle's log with the log as the reader saw it."""

from flare.evidence.audit import Audit, Trusted, checkpoint_of
from flare.evidence.bundle import Contents
from flare.evidence.checkpoint import (
    Checkpoint,
    ConsistencyProof,
    parse_checkpoint,
    verify_extension,
)
from flare.evidence.errors import ProofError
from flare.evidence.keys import PublicKey, key_id
from flare.evidence.statements import Receipt, Registration


def vouches_for(trusted: Trusted | None, key: PublicKey, *, size: int) -> bool:
    """Whether `key` stands behind a trusted log of at least `size` entries.

    This lets a newer key verify a bundle from before its time, once `verify_history` has passed.
    """
    if trusted is None or checkpoint_of(trusted).size < size:
        return False
    if isinstance(trusted, Audit):
        return key_id(key) in trusted.verify().lives
    return trusted.signed_by(key)


def verify_history(contents: Contents, trusted: Trusted, proof: ConsistencyProof | None) -> None:
    """Raises ProofError unless the shorter of the two logs is the start of the longer."""
    head, seen = parse_checkpoint(contents.checkpoint), checkpoint_of(trusted)
    if seen.origin != head.origin:
        raise ProofError(f"Your checkpoint is of another service, {seen.origin!r}.")
    if isinstance(trusted, Audit):
        trusted.verify()
    if isinstance(trusted, Audit) and head.size <= seen.size:
        if trusted.root_at(head.size) != head.root:
            raise ProofError("The bundle's log is not the log that you audited.")
    else:
        old, new = (seen, head) if seen.size <= head.size else (head, seen)
        verify_extension(old, new, _find_proof(contents, old, new, proof))
    if isinstance(trusted, Audit):
        _check_no_key_event_is_hidden(contents, trusted, size=head.size)


def _find_proof(
    contents: Contents, old: Checkpoint, new: Checkpoint, given: ConsistencyProof | None
) -> tuple[bytes, ...]:
    sizes = (old.size, new.size)
    if old.size == new.size:
        return ()
    if given is not None and (given.old_size, given.new_size) == sizes:
        return given.hashes
    notes = (Receipt.read(contents.receipt.envelope).checkpoint, contents.checkpoint)
    if sizes == tuple(parse_checkpoint(note).size for note in notes):
        return contents.receipt.proof
    raise ProofError(
        f"Nothing links your checkpoint to the bundle's: that takes the consistency proof from "
        f"{old.size} entries to {new.size}. Supply it, or audit the log again and use that audit."
    )


def _check_no_key_event_is_hidden(contents: Contents, audit: Audit, *, size: int) -> None:
    owner_key = Registration.read(contents.registration.envelope).key
    shown = {event.index for event in (*contents.service_keys, *contents.owner_keys)}
    for kept in audit.key_entries:
        matters = kept.entry.concerns_service_key or owner_key in kept.entry.keys
        if matters and kept.index < size and kept.index not in shown:
            raise ProofError(f"The bundle leaves out log entry {kept.index} ({kept.entry.kind}).")
