"""A judge's ruling with its place in the log: one file, which can be checked offline."""

from collections.abc import Sequence
from typing import Literal

from flare.evidence.bundle import Proven, prove, prove_events
from flare.evidence.checkpoint import Checkpoint, parse_checkpoint
from flare.evidence.entries import Logged
from flare.evidence.errors import KeyUseError
from flare.evidence.key_history import ServiceKeys
from flare.evidence.keys import PublicKey, key_id
from flare.evidence.records import Record
from flare.evidence.statements import Ruling
from flare.evidence.tree import NodeStore


class RulingFile(Record):
    format: Literal["urn:flare-notary:ruling-file:v1"] = "urn:flare-notary:ruling-file:v1"
    checkpoint: str
    service_keys: tuple[Proven, ...]
    ruling: Proven


def build_ruling_file(
    store: NodeStore, head: Checkpoint, *, service_keys: Sequence[Logged], ruling: Logged
) -> RulingFile:
    return RulingFile(
        checkpoint=head.note,
        service_keys=prove_events(store, service_keys, size=head.size),
        ruling=prove(store, ruling, size=head.size),
    )


def verify_ruling(data: bytes, key: PublicKey) -> Ruling:
    """Raises EvidenceError, with the first thing that does not hold."""
    file = RulingFile.from_bytes(data)
    # 1. The service's keys form a chain, and the reader's key belongs to it.
    keys = ServiceKeys(file.service_keys)
    if key_id(key) not in keys.lives:
        raise KeyUseError(f"Key {key_id(key)} is not among this ruling's service keys.")
    # 2. The service signed the log's head, and the ruling.
    head = parse_checkpoint(file.checkpoint)
    keys.verify_checkpoint(head)
    ruling = keys.verify_statement(Ruling, file.ruling.envelope, index=file.ruling.index)
    # 3. All of it is in that log.
    for item in *file.service_keys, file.ruling:
        item.verify(head)
    return ruling
