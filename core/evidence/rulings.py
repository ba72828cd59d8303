"""A judge's ruling with its place in the log: one file, which can be checked offline."""

import json
from collections.abc import Sequence
from typing import Literal

from core.evidence.bundle import Proven
from core.evidence.checkpoint import Checkpoint, parse_checkpoint
from core.evidence.entries import Logged, entry_for
from core.evidence.errors import KeyUseError
from core.evidence.key_history import ServiceKeys
from core.evidence.keys import PublicKey, key_id
from core.evidence.merkle import verify_inclusion
from core.evidence.records import Record
from core.evidence.statements import Ruling
from core.evidence.tree import NodeStore, prove_inclusion


class RulingFile(Record):
    format: Literal["urn:flare-notary:ruling-file:v1"] = "urn:flare-notary:ruling-file:v1"
    checkpoint: str
    service_keys: tuple[Proven, ...]
    ruling: Proven

    def to_file(self) -> bytes:
        return json.dumps(self.model_dump(), indent=2).encode() + b"\n"


def build_ruling_file(
    store: NodeStore, head: Checkpoint, *, service_keys: Sequence[Logged], ruling: Logged
) -> RulingFile:
    def prove(logged: Logged) -> Proven:
        proof = prove_inclusion(store, index=logged.index, size=head.size)
        return Proven(index=logged.index, envelope=logged.envelope, proof=proof)

    events = tuple(prove(event) for event in service_keys if event.index < head.size)
    return RulingFile(checkpoint=head.note, service_keys=events, ruling=prove(ruling))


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
        leaf = entry_for(item.envelope).leaf_hash()
        verify_inclusion(leaf, item.proof, index=item.index, size=head.size, root=head.root)
    return ruling
