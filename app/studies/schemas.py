from typing import Literal

from pydantic import BaseModel, Field, computed_field

from flare.app.http.schemas import Id, Name, ProfileIn, RecordOut, RequestBody
from flare.app.jobs.schemas import JobOut
from flare.app.records import Json
from flare.formats.profile import Profile
from flare.formats.studies import AttackResult, Experiment, Scale, Size, conclusion


class ReportIn(RequestBody):
    policy_id: Id
    size: Literal["quick", "standard"] = Field(
        default="standard", description="`quick` tries fewer attacks, each for a shorter time."
    )


class ReportOut(RecordOut):
    policy_id: Id
    size: str = Field(examples=["standard"])
    outcomes: list[AttackResult] | None = Field(description="Null until the job has succeeded.")
    job: JobOut

    @computed_field  # type: ignore[prop-decorator]
    @property
    def conclusion(self) -> str | None:
        return None if self.outcomes is None else conclusion(self.outcomes)


class ExperimentIn(ProfileIn):
    name: Experiment
    size: Size = Size.STANDARD
    settings: dict[Name, Name] = Field(
        default={},
        max_length=40,
        description="Sizes that depart from those of `size`.",
        examples=[{}],
    )
    agents: list[Name] = Field(
        default=[],
        max_length=16,
        description="The victims, by their names in the pool. The default is one of its controls.",
        examples=[[]],
    )
    seed: int = Field(default=0, ge=0, lt=2**31)


class ExperimentPlan(BaseModel):
    name: Experiment
    profile: Profile
    size: Size
    scale: Scale
    agents: list[str]
    seed: int


class ExperimentOut(RecordOut):
    plan: ExperimentPlan
    rows: list[Json] | None = Field(
        description="Null until the job has succeeded.", examples=[None]
    )
    job: JobOut
