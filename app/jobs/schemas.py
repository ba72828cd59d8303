from datetime import datetime

from pydantic import Field

from flare.app.http.problems import Problem
from flare.app.http.schemas import Id, RecordOut
from flare.app.jobs.tables import JobKind, JobState


class JobOut(RecordOut):
    kind: JobKind = Field(examples=["verification"])
    state: JobState = Field(examples=["running"])
    subject_id: Id | None = Field(
        description="The policy, set, verification, report or other object that holds the result."
    )
    progress: float = Field(ge=0, le=1, examples=[0.4])
    stage: str | None = Field(examples=["asking the suspect"])
    attempt: int = Field(description="How often a worker has started it.", examples=[1])
    error: Problem | None = Field(description="Why it failed.", examples=[None])
    finished_at: datetime | None = Field(examples=[None])
