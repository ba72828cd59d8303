from sqlalchemy import String
from sqlalchemy.orm import Mapped, mapped_column

from flare.app.records import Base


class PendingDeletion(Base):
    """A blob to delete. A crash after an erasure's commit leaves this row for the sweeper."""

    __tablename__ = "doomed_blobs"

    sha256: Mapped[str] = mapped_column(String(64), primary_key=True)
