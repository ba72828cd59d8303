"""What the check of a bundle tells its reader."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, computed_field

from flare.evidence.statements import Acceptance, Registration, Verdict


class CheckOutcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    """The reader gave no root or checkpoint to check against."""
    NOT_REACHED = "not_reached"


class _Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class Check(_Result):
    number: int
    name: str
    outcome: CheckOutcome
    detail: str


class Established(_Result):
    """What a bundle shows, and whose word that rests on."""

    registration: Registration
    acceptance: Acceptance
    verdict: Verdict
    registered_at: datetime
    time_rests_on: Literal["service", "authority"]
    history_rests_on: Literal["service", "checkpoint"]
    notes: tuple[str, ...]


class BundleReport(_Result):
    """`established` is null unless every check holds."""

    checks: tuple[Check, ...]
    established: Established | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return self.established is not None

    @property
    def failed(self) -> Check | None:
        return next((check for check in self.checks if check.outcome is CheckOutcome.FAILED), None)
