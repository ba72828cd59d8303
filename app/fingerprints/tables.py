from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Index, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from flare.app.errors import DamagedError
from flare.app.jobs.tables import MadeByJob
from flare.app.log.tables import Position
from flare.app.policies.tables import PolicyRow
from flare.app.records import Json, Owned
from flare.app.registrations.tables import RegistrationRow
from flare.formats.results import Method


class SetRow(MadeByJob, Owned):
    """The secrets are blobs. The row holds their digests."""

    __tablename__ = "fingerprint_sets"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "fingerprint set"

    policy_id: Mapped[str] = mapped_column(ForeignKey("policies.id"), index=True)
    method: Mapped[Method]
    made_by: Mapped[str] = mapped_column(String(32))
    generation: Mapped[int] = mapped_column(Position)
    registration_id: Mapped[str | None] = mapped_column(ForeignKey("registrations.id"), index=True)
    commitment: Mapped[str | None] = mapped_column(String(64), index=True)
    """Only for a first set that the service made: every other begins with a registration."""
    key_sha256: Mapped[str] = mapped_column(String(64))
    opening_sha256: Mapped[str | None] = mapped_column(String(64))
    revealed_sha256: Mapped[str | None] = mapped_column(String(64))
    """The set as its owner sent it. Only its inspection reads that."""
    masks_sha256: Mapped[str | None] = mapped_column(String(64))
    queries_sha256: Mapped[str | None] = mapped_column("bank_sha256", String(64))
    size_bytes: Mapped[int] = mapped_column(BigInteger, default=0, server_default="0")
    """Of those blobs together."""
    summary: Mapped[Json | None]
    exposed_at: Mapped[datetime | None]

    policy: Mapped[PolicyRow] = relationship()
    registration: Mapped[RegistrationRow | None] = relationship()

    @property
    def registered(self) -> RegistrationRow:
        """For a set that a case or a verification has accepted, and so must have one."""
        if self.registration is None:
            raise DamagedError(f"{self.id} has lost its registration.")
        return self.registration


SET_BLOBS = (
    SetRow.key_sha256,
    SetRow.opening_sha256,
    SetRow.revealed_sha256,
    SetRow.masks_sha256,
    SetRow.queries_sha256,
)
