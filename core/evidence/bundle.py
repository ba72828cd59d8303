"""The evidence bundle: one JSON file for each verdict, and how the service assembles it."""

import json
from collections.abc import Sequence
from typing import Literal

from core.evidence.checkpoint import parse_checkpoint, sign_checkpoint
from core.evidence.entries import Logged
from core.evidence.envelope import Envelope
from core.evidence.keys import PrivateKey
from core.evidence.records import Bytes, Bytes32, Record
from core.evidence.statements import Manifest, Receipt
from core.evidence.tree import NodeStore, prove_consistency, prove_inclusion, tree_root


class Proven(Logged):
    """`proof` places the envelope under the bundle's checkpoint."""

    proof: tuple[Bytes32, ...]


class ProvenReceipt(Record):
    """`proof` leads from the receipt's checkpoint to the bundle's."""

    envelope: Envelope
    proof: tuple[Bytes32, ...]


class Timestamps(Record):
    """RFC 3161 responses over the canonical bytes of the two envelopes."""

    registration: Bytes | None = None
    verdict: Bytes | None = None


class Contents(Record):
    checkpoint: str
    service_keys: tuple[Proven, ...]
    owner_keys: tuple[Proven, ...]
    registration: Proven
    receipt: ProvenReceipt
    acceptance: Proven
    verdict: Proven
    timestamps: Timestamps

    def entries(self) -> list[Proven]:
        story = (self.registration, self.acceptance, self.verdict)
        return [*self.service_keys, *self.owner_keys, *story]


class Bundle(Record):
    format: Literal["urn:flare-notary:bundle:v1"] = "urn:flare-notary:bundle:v1"
    contents: Contents
    manifest: Envelope

    def to_file(self) -> bytes:
        return json.dumps(self.model_dump(), indent=2).encode() + b"\n"


def build_bundle(
    store: NodeStore,
    key: PrivateKey,
    *,
    size: int,
    service_keys: Sequence[Logged],
    owner_keys: Sequence[Logged],
    registration: Logged,
    receipt: Envelope,
    acceptance: Logged,
    verdict: Logged,
    timestamps: Timestamps,
) -> Bundle:
    """`key` is the service's key for a log of `size` entries.

    Pass all of the service's key events and all of the owner's. Those beyond `size` are left out.
    """

    def prove(logged: Logged) -> Proven:
        proof = prove_inclusion(store, index=logged.index, size=size)
        return Proven(index=logged.index, envelope=logged.envelope, proof=proof)

    def prove_events(events: Sequence[Logged]) -> tuple[Proven, ...]:
        in_order = sorted(events, key=lambda event: event.index)
        return tuple(prove(event) for event in in_order if event.index < size)

    first = parse_checkpoint(Receipt.read(receipt).checkpoint)
    head = sign_checkpoint(key, origin=first.origin, size=size, root=tree_root(store, size=size))
    contents = Contents(
        checkpoint=head.note,
        service_keys=prove_events(service_keys),
        owner_keys=prove_events(owner_keys),
        registration=prove(registration),
        receipt=ProvenReceipt(
            envelope=receipt, proof=prove_consistency(store, old_size=first.size, new_size=size)
        ),
        acceptance=prove(acceptance),
        verdict=prove(verdict),
        timestamps=timestamps,
    )
    manifest = Manifest(service=head.origin, contents=contents.digest())
    return Bundle(contents=contents, manifest=manifest.sign(key))
