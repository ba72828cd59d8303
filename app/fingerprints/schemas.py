from pydantic import Field

from app.http.schemas import Id, RecordOut, RequestBody
from app.jobs.schemas import JobOut
from core.fingerprint.results import Method, SetSummary


class SetIn(RequestBody):
    policy_id: Id
    method: Method = Field(
        default=Method.KEYED,
        description="`flare` is the published method. Its verdicts are not calibrated.",
    )


class SetOut(RecordOut):
    policy_id: Id
    method: Method
    summary: SetSummary | None = Field(description="Null until the job has succeeded.")
    job: JobOut
