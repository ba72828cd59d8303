from datetime import datetime

from sqlalchemy import ForeignKey, Index, String, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from flare.app.log.tables import LogEntry, Position, Stamp
from flare.app.records import Owned
from flare.evidence.envelope import Envelope
from flare.evidence.statements import Registration


class RegistrationRow(Owned):
    """What the owner signed is in the log entry, and only there."""

    __tablename__ = "registrations"
    __table_args__ = (Index(None, "account_id", "id"), UniqueConstraint("account_id", "commitment"))
    noun = "registration"

    position: Mapped[int] = mapped_column(Position, ForeignKey("log_entries.position"))
    commitment: Mapped[str] = mapped_column(String(64))
    policy_digest: Mapped[str] = mapped_column(String(64), index=True)
    """For searching: the weights' digest, or the file's where the statement names no weights."""
    receipt_bytes: Mapped[bytes]

    entry: Mapped[LogEntry] = relationship(lazy="joined")
    stamp: Mapped[Stamp | None] = relationship(
        primaryjoin="foreign(RegistrationRow.position) == Stamp.position",
        viewonly=True,
        lazy="joined",
    )

    @property
    def envelope(self) -> Envelope:
        return self.entry.logged.envelope

    @property
    def statement(self) -> Registration:
        return Registration.read(self.envelope)

    @property
    def receipt(self) -> Envelope:
        return Envelope.from_bytes(self.receipt_bytes)

    @property
    def stamped_at(self) -> datetime | None:
        return self.stamp.time if self.stamp else None
