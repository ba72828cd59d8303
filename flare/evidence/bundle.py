"""The evidence bundle: one JSON file for each verdict, and how the service assembles it."""

from collections.abc import Sequence
from typing import Literal

from flare.evidence.checkpoint import Checkpoint, parse_checkpoint, sign_checkpoint
from flare.evidence.entries import Logged, entry_for
from flare.evidence.envelope import Envelope
from flare.evidence.keys import PrivateKey
from flare.evidence.merkle import verify_inclusion
from flare.evidence.records import Bytes, Bytes32, Record
from flare.evidence.statements import Manifest, Receipt
from flare.evidence.tree import NodeStore, prove_consistency, prove_inclusion, tree_root


class Proven(Logged):
    """`proof` places the envelope under the bundle's checkpoint."""

    proof: tuple[Bytes32, ...]

    def verify(self, head: Checkpoint) -> None:
        leaf = entry_for(self.envelope).leaf_hash()
        verify_inclusion(leaf, self.proof, index=self.index, size=head.size, root=head.root)


def prove(store: NodeStore, logged: Logged, *, size: int) -> Proven:
    proof = prove_inclusion(store, index=logged.index, size=size)
    return Proven(index=logged.index, envelope=logged.envelope, proof=proof)


def prove_events(store: NodeStore, events: Sequence[Logged], *, size: int) -> tuple[Proven, ...]:
    in_order = sorted(events, key=lambda event: event.index)
    return tuple(prove(store, event, size=size) for event in in_order if event.index < size)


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
    first = parse_checkpoint(Receipt.read(receipt).checkpoint)
    head = sign_checkpoint(key, origin=first.origin, size=size, root=tree_root(store, size=size))
    contents = Contents(
        checkpoint=head.note,
        service_keys=prove_events(store, service_keys, size=size),
        owner_keys=prove_events(store, owner_keys, size=size),
        registration=prove(store, registration, size=size),
        receipt=ProvenReceipt(
            envelope=receipt, proof=prove_consistency(store, old_size=first.size, new_size=size)
        ),
        acceptance=prove(store, acceptance, size=size),
        verdict=prove(store, verdict, size=size),
        timestamps=timestamps,
    )
    manifest = Manifest(service=head.origin, contents=contents.digest())
    return Bundle(contents=contents, manifest=manifest.sign(key))
