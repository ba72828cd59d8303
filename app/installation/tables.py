import secrets
from datetime import datetime
from typing import Self

from sqlalchemy import String
from sqlalchemy.orm import Mapped, mapped_column

from flare.app.records import Base, Position


def new_installation_id() -> str:
    return secrets.token_hex(16)


class Installation(Base):
    """One row. A restore or a copy makes a new installation of the same service."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    """Names its files in the state folder."""
    changed_at: Mapped[datetime]
    """The last change that must never be undone. It rises with each, whatever the clock does."""
    rotated_at: Mapped[datetime | None]
    """When a rotation of the encryption key last finished."""

    @classmethod
    def new(cls, now: datetime) -> Self:
        return cls(id=new_installation_id(), changed_at=now)


class Backup(Base):
    """A backup that `flare backup` finished."""

    __tablename__ = "backups"

    time: Mapped[datetime] = mapped_column(primary_key=True)
    folder: Mapped[str] = mapped_column(primary_key=True)


class Restore(Base):
    """A time when the service went on from an earlier state."""

    __tablename__ = "restores"

    time: Mapped[datetime] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(Position)
    """How many log entries that state had."""
