from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from flare.app.log.tables import LogEntry
from flare.evidence.encoding import MAX_INTEGER, sha256_hex
from flare.evidence.entries import Logged
from flare.evidence.records import Bytes32

Index = Annotated[int, Field(ge=0, le=MAX_INTEGER, examples=[2])]


class RestoreOut(BaseModel):
    time: datetime
    size: Index = Field(description="The entries that were kept. Any later ones were lost.")


class LogOut(BaseModel):
    service: str = Field(description="The service's identity, which every statement names.")
    size: Index
    public_key: str = Field(description="The service's current key, in PEM.")
    verifier_key: str = Field(description="The same key, in the form that C2SP witnesses take.")
    restores: list[RestoreOut] = Field(
        description="Each time that the service went on from an earlier state, oldest first."
    )


class EntryOut(BaseModel):
    """Without `index`, this is the leaf. It is shown as stored, for the auditor to judge."""

    index: int
    kind: str = Field(examples=["registration"])
    envelope: str = Field(description="The envelope's digest.")
    keys: list[str]

    @classmethod
    def of(cls, row: LogEntry) -> "EntryOut":
        digest = sha256_hex(row.envelope.encode())
        return cls(index=row.position, kind=row.kind, envelope=digest, keys=row.key_ids.split())


class EntriesOut(BaseModel):
    items: list[EntryOut]


class KeyEventsOut(BaseModel):
    items: list[Logged]


class InclusionOut(BaseModel):
    index: Index
    size: Index
    hashes: tuple[Bytes32, ...]
