from sqlalchemy import JSON, ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from flare.app.jobs.tables import MadeByJob
from flare.app.policies.tables import PolicyRow
from flare.app.records import Json, Owned


class Report(MadeByJob, Owned):
    __tablename__ = "robustness_reports"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "robustness report"

    policy_id: Mapped[str] = mapped_column(ForeignKey("policies.id"), index=True)
    size: Mapped[str]
    outcomes: Mapped[list[Json] | None] = mapped_column(JSON(none_as_null=True))
    plot: Mapped[str | None] = mapped_column(Text, deferred=True)
    """A PNG, in base64."""

    policy: Mapped[PolicyRow] = relationship()


class ExperimentRow(MadeByJob, Owned):
    """Its job's arguments say what was run."""

    __tablename__ = "experiments"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "experiment"

    rows: Mapped[list[Json] | None] = mapped_column(JSON(none_as_null=True))

    @property
    def plan(self) -> Json:
        return self.job.arguments
