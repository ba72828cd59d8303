"""DSSE envelopes around in-toto statements."""

from typing import Literal

from pydantic import Field

from flare.evidence.errors import SignatureError
from flare.evidence.keys import PrivateKey, PublicKey, key_id, signature_holds
from flare.evidence.records import Bytes, Hex32, Record


class Signature(Record):
    keyid: Hex32
    sig: Bytes


class Envelope(Record):
    payload: Bytes
    payload_type: Literal["application/vnd.in-toto+json"] = Field(
        default="application/vnd.in-toto+json", alias="payloadType"
    )
    signatures: tuple[Signature, ...] = Field(max_length=2)


def sign_envelope(payload: bytes, *keys: PrivateKey) -> Envelope:
    message = _signed_bytes(Envelope(payload=payload, signatures=()))
    signatures = tuple(Signature(keyid=key_id(key), sig=key.sign(message)) for key in keys)
    return Envelope(payload=payload, signatures=signatures)


def verify_envelope(envelope: Envelope, key: PublicKey, *more: PublicKey) -> None:
    """Require one signature from each key, in this order, and no other.

    DSSE treats key ids as hints and ignores spare signatures. Here an envelope is known by its
    digest, so nobody but its signers may be able to make a second one that verifies.
    """
    keys = (key, *more)
    found = [signature.keyid for signature in envelope.signatures]
    wanted = [key_id(signer) for signer in keys]
    if found != wanted:
        raise SignatureError(
            f"The statement must be signed by key {' and '.join(wanted)}, "
            f"but names {' and '.join(found) or 'no key'}."
        )
    message = _signed_bytes(envelope)
    for signer, signature in zip(keys, envelope.signatures, strict=True):
        if not signature_holds(signer, signature.sig, message):
            raise SignatureError(f"The signature of key {signature.keyid} is not valid.")


def _signed_bytes(envelope: Envelope) -> bytes:
    """DSSE's pre-authentication encoding."""
    fields = (envelope.payload_type.encode(), envelope.payload)
    return b" ".join([b"DSSEv1", *(b"%d %b" % (len(field), field) for field in fields)])
