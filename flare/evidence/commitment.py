"""A salted commitment to a fingerprint set and to the secret key that later sets derive from."""

import hmac
import secrets
from typing import Self

from pydantic import ConfigDict, Field

from flare.evidence.encoding import canonical_json, sha256_hex
from flare.evidence.errors import CommitmentError
from flare.evidence.records import Bytes32, Hex32, Record


class Opening(Record):
    """What a commitment hides. It is as secret as the masks, and never enters a bundle."""

    model_config = ConfigDict(hide_input_in_errors=True)

    salt: Bytes32 = Field(repr=False)
    secret_key: Bytes32 = Field(repr=False)
    set_digest: Hex32 = Field(repr=False)

    @classmethod
    def new(cls, *, fingerprint_set: bytes, secret_key: bytes) -> Self:
        """`fingerprint_set` is the set's file, which must be kept byte for byte."""
        digest = sha256_hex(fingerprint_set)
        return cls(salt=secrets.token_bytes(32), secret_key=secret_key, set_digest=digest)


def commit(opening: Opening, *, service: str, owner: str) -> str:
    """Someone who copies the result into their own registration can never open it."""
    fields = {"type": "urn:flare-notary:commitment:v1", "service": service, "owner": owner}
    return sha256_hex(canonical_json(fields | opening.model_dump()))


def verify_opening(
    commitment: str, opening: Opening, *, fingerprint_set: bytes, service: str, owner: str
) -> None:
    if not hmac.compare_digest(commitment, commit(opening, service=service, owner=owner)):
        raise CommitmentError("The salt, secret key or set digest does not fit the commitment.")
    if sha256_hex(fingerprint_set) != opening.set_digest:
        raise CommitmentError("The fingerprint set is not the one that was committed to.")
