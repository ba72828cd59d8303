from datetime import datetime
from typing import Literal

from pydantic import Field

from flare.app.http.schemas import Id, RecordOut, RequestBody
from flare.app.jobs.schemas import JobOut
from flare.formats.results import Method, SetSummary


class SetIn(RequestBody):
    policy_id: Id
    method: Method = Field(
        default=Method.KEYED,
        description="`flare` is the published method. Its verdicts are not calibrated.",
    )


class SetOut(RecordOut):
    policy_id: Id
    method: Method
    made_by: Literal["service", "owner"]
    generation: int = Field(
        description="0 for a key's first set. Each later one has a higher number.", examples=[0]
    )
    registration_id: Id | None = Field(
        description="Null until the owner has signed for it. A verification needs one.",
        examples=["reg_6ce10m2v7tq1b8s5"],
    )
    summary: SetSummary | None = Field(description="Null until the job has succeeded.")
    exposed_at: datetime | None = Field(
        description="When it was given to a remote suspect. Later verifications use a fresh set.",
        examples=[None],
    )
    job: JobOut
