"""Making the statements that add, rotate and revoke keys. `owner=None` means the service."""

from datetime import datetime

from flare.evidence.envelope import Envelope
from flare.evidence.keys import PrivateKey, PublicKey, key_id
from flare.evidence.statements import KeyEvent


def key_added(key: PrivateKey, *, service: str, owner: str | None, time: datetime) -> Envelope:
    """Signed by the key itself, which shows that the sender holds it."""
    raw = key.public_key().public_bytes_raw()
    event = KeyEvent(service=service, owner=owner, action="added", public_key=raw, time=time)
    return event.sign(key)


def key_rotated(
    old: PrivateKey, new: PrivateKey, *, service: str, owner: str | None, time: datetime
) -> Envelope:
    raw = new.public_key().public_bytes_raw()
    event = KeyEvent(
        service=service,
        owner=owner,
        action="rotated",
        public_key=raw,
        replaces=key_id(old),
        time=time,
    )
    return event.sign(old, new)


def key_revoked(
    key: PublicKey, *, service_key: PrivateKey, service: str, owner: str | None, time: datetime
) -> Envelope:
    """Signed by the service, since the owner may have lost the key."""
    raw = key.public_bytes_raw()
    event = KeyEvent(service=service, owner=owner, action="revoked", public_key=raw, time=time)
    return event.sign(service_key)
