from datetime import datetime

from pydantic import Field

from flare.app.http.schemas import RecordOut
from flare.evidence.envelope import Envelope
from flare.evidence.statements import Registration


class RegistrationOut(RecordOut):
    position: int = Field(description="Its index in the log.", examples=[2])
    statement: Registration = Field(description="What `envelope` says.")
    envelope: Envelope = Field(description="As the owner signed it.")
    receipt: Envelope = Field(description="The service's countersignature. Keep it.")
    stamped_at: datetime | None = Field(
        description="The RFC 3161 authority's time. Null while there is no stamp.", examples=[None]
    )
