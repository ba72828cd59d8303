"""The log's leaves. They are public, so they hold digests only."""

from typing import Literal

from pydantic import Field

from flare.evidence.envelope import Envelope
from flare.evidence.errors import FormatError
from flare.evidence.merkle import hash_leaf
from flare.evidence.records import Count, Hex32, Record
from flare.evidence.statements import (
    Acceptance,
    KeyEvent,
    Registration,
    Ruling,
    Verdict,
    predicate_type_of,
)

EntryKind = Literal[
    "registration",
    "acceptance",
    "verdict",
    "ruling",
    "owner-key-added",
    "owner-key-rotated",
    "owner-key-revoked",
    "service-key-added",
    "service-key-rotated",
    "service-key-revoked",
]


class Entry(Record):
    kind: EntryKind
    envelope: Hex32 = Field(description="The envelope's digest.")
    keys: tuple[Hex32, ...] = Field(
        max_length=2, description="The ids that a key event concerns, the replaced key first."
    )

    @property
    def concerns_service_key(self) -> bool:
        return self.kind.startswith("service-key-")

    def leaf_hash(self) -> bytes:
        return hash_leaf(self.to_bytes())


class Logged(Record):
    """An envelope and its place in the log."""

    index: Count
    envelope: Envelope


def entry_for(envelope: Envelope) -> Entry:
    """The leaf that stands for an envelope. This checks no signature."""
    found, digest = predicate_type_of(envelope), envelope.digest()
    if found == KeyEvent.predicate_type():
        event = KeyEvent.read(envelope)
        kind = f"{'service' if event.owner is None else 'owner'}-key-{event.action}"
        keys = [key for key in (event.replaces, event.key_id) if key]
        return Entry.model_validate({"kind": kind, "envelope": digest, "keys": keys})
    for logged in (Registration, Acceptance, Verdict, Ruling):
        if found == logged.predicate_type():
            return Entry.model_validate({"kind": logged.KIND, "envelope": digest, "keys": []})
    raise FormatError("The log takes no statement of this type.")
