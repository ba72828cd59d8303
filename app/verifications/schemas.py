from pydantic import Field

from app.http.schemas import Id, RecordOut, RequestBody
from app.jobs.schemas import JobOut
from core.fingerprint.results import Finding


class VerificationIn(RequestBody):
    """The service chooses the controls and the nonce."""

    set_id: Id = Field(examples=["set_0663f1c2b07a11c5d2e8f90a4b3c67"])
    suspect_id: Id = Field(examples=["sus_0663f1c2c3e94270ab15d6e8c09f31"])


class VerificationOut(RecordOut):
    set_id: Id
    suspect_id: Id
    finding: Finding | None = Field(description="Null until the job has succeeded.")
    job: JobOut
