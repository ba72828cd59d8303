from datetime import datetime

from sqlalchemy import Index, String
from sqlalchemy.orm import Mapped, mapped_column

from flare.app.jobs.tables import MadeByJob
from flare.app.records import Base, Json, Owned
from flare.app.uploads.tables import FileColumns


class PolicyRow(FileColumns, MadeByJob, Owned):
    __tablename__ = "policies"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "policy"

    play: Mapped[Json | None]
    erased_at: Mapped[datetime | None]
    held_at: Mapped[datetime | None]
    """Set by a restore, until its owner confirms it."""


class DoomedBlob(Base):
    """A blob to delete. A crash after an erasure's commit leaves this row for the sweeper."""

    __tablename__ = "doomed_blobs"

    sha256: Mapped[str] = mapped_column(String(64), primary_key=True)
