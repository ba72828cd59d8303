"""The service checks a registration and answers with a receipt, which the owner checks."""

from datetime import datetime

from flare.evidence.checkpoint import parse_checkpoint, sign_checkpoint
from flare.evidence.entries import Logged, entry_for
from flare.evidence.envelope import Envelope, verify_envelope
from flare.evidence.errors import BindingError
from flare.evidence.key_history import OwnerKeys
from flare.evidence.keys import PrivateKey, PublicKey
from flare.evidence.merkle import verify_inclusion
from flare.evidence.statements import Receipt, Registration
from flare.evidence.tree import NodeStore, prove_inclusion, tree_root


def verify_registration(logged: Logged, keys: OwnerKeys) -> Registration:
    """Raises with the cause unless this owner could sign it for this place in this log."""
    registration = Registration.read(logged.envelope)
    keys.require_service(registration.service)
    keys.require_owner(registration.owner)
    verify_envelope(logged.envelope, keys.usable(registration.key, index=logged.index))
    return registration


def issue_receipt(
    registration: Logged, store: NodeStore, key: PrivateKey, *, time: datetime
) -> Envelope:
    """Countersign a registration that has just been appended, so that it is the last entry."""
    service = Registration.read(registration.envelope).service
    size = registration.index + 1
    checkpoint = sign_checkpoint(key, origin=service, size=size, root=tree_root(store, size=size))
    receipt = Receipt(
        service=service,
        registration=registration.envelope.digest(),
        time=time,
        index=registration.index,
        checkpoint=checkpoint.note,
        proof=prove_inclusion(store, index=registration.index, size=size),
    )
    return receipt.sign(key)


def verify_receipt(envelope: Envelope, registration: Envelope, key: PublicKey) -> Receipt:
    """`key` is the service's key at the time of the registration."""
    verify_envelope(envelope, key)
    receipt = Receipt.read(envelope)
    if receipt.registration != registration.digest():
        raise BindingError("The receipt is for another registration.")
    checkpoint = parse_checkpoint(receipt.checkpoint)
    checkpoint.verify(key)
    if not checkpoint.origin == receipt.service == Registration.read(registration).service:
        raise BindingError("The receipt is from another service than the registration names.")
    verify_inclusion(
        entry_for(registration).leaf_hash(),
        receipt.proof,
        index=receipt.index,
        size=checkpoint.size,
        root=checkpoint.root,
    )
    return receipt
