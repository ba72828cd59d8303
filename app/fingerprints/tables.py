from sqlalchemy import ForeignKey, Index, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.jobs.tables import MadeByJob
from app.policies.tables import PolicyRow
from app.records import Json, Owned
from core.fingerprint.results import Method


class SetRow(MadeByJob, Owned):
    """The secrets are blobs. The row holds their digests."""

    __tablename__ = "fingerprint_sets"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "fingerprint set"

    policy_id: Mapped[str] = mapped_column(ForeignKey("policies.id"), index=True)
    method: Mapped[Method]
    key_sha256: Mapped[str] = mapped_column(String(64))
    masks_sha256: Mapped[str | None] = mapped_column(String(64))
    bank_sha256: Mapped[str | None] = mapped_column(String(64))
    summary: Mapped[Json | None]

    policy: Mapped[PolicyRow] = relationship()
