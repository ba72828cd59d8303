"""The file that an owner keeps for a set of their own making, from registration to reveal."""

from typing import Literal

from pydantic import Field

from flare.evidence.commitment import Opening, commit
from flare.evidence.records import Bytes, JsonObject, Record, Text
from flare.evidence.statements import PolicyDigests, Registration

NO_OWN_MASKS = (
    "Masks that an owner made must be tried on controls, which recorded frames do not have. Have "
    "the service make the set: `flare policies add`, then `flare sets create`."
)


class Kit(Record):
    """It is as secret as the masks. It names no service or owner, so it can be made offline."""

    format: Literal["urn:flare-notary:kit:v1"] = "urn:flare-notary:kit:v1"
    policy: PolicyDigests
    profile: JsonObject
    method: Text
    settings: JsonObject
    opening: Opening = Field(repr=False)
    fingerprint_set: Bytes = Field(repr=False)

    def registration(self, *, service: str, owner: str, key: str) -> Registration:
        """What the owner signs. It holds nothing secret."""
        return Registration(
            service=service,
            owner=owner,
            key=key,
            policy=self.policy,
            profile=self.profile,
            method=self.method,
            settings=self.settings,
            made_by="owner",
            commitment=commit(self.opening, service=service, owner=owner),
        )
