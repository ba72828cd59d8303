from pydantic import Field

from flare.app.http.schemas import RecordOut, Sha256
from flare.evidence.records import Bytes32


class SigningKeyOut(RecordOut):
    key_id: Sha256 = Field(description="What statements call the key.")
    public_key: Bytes32
    added: int = Field(description="The index of the log entry that brought it in.", examples=[1])
    replaced: int | None = Field(description="Likewise, of its rotation.", examples=[None])
    revoked: int | None = Field(description="Likewise, of its revocation.", examples=[None])
