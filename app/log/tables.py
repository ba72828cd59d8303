from datetime import datetime
from typing import Self

from sqlalchemy import ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from flare.app.errors import DamagedError
from flare.app.records import Base, Position
from flare.app.sealing import KeyRing
from flare.evidence.entries import Logged
from flare.evidence.envelope import Envelope
from flare.evidence.errors import FormatError
from flare.evidence.keys import PrivateKey, key_id, parse_private_key, private_pem


class Head(Base):
    """One row. Updating it is the lock on the log."""

    __tablename__ = "log_head"

    service: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(Position)


class Node(Base):
    """The hash of a perfect subtree, numbered as in `flare.evidence.tree`."""

    __tablename__ = "log_nodes"

    id: Mapped[int] = mapped_column(Position, primary_key=True, autoincrement=False)
    hash: Mapped[bytes]


class LogEntry(Base):
    """The public entry's digest is computed from `envelope`, so an audit sees an edit to it."""

    __tablename__ = "log_entries"

    position: Mapped[int] = mapped_column(Position, primary_key=True, autoincrement=False)
    kind: Mapped[str] = mapped_column(String(32))
    key_ids: Mapped[str]
    """Separated by a space."""
    key_holder: Mapped[str | None] = mapped_column(String(40), index=True)
    """For a key event: an account's id, or `service.SERVICE`."""
    envelope: Mapped[str] = mapped_column(Text)

    @property
    def logged(self) -> Logged:
        try:
            return Logged(index=self.position, envelope=Envelope.from_bytes(self.envelope.encode()))
        except FormatError as error:
            raise DamagedError(f"Log entry {self.position} is not an envelope.") from error


class Stamp(Base):
    """An entry's RFC 3161 time-stamp. It is still due while `time` is null."""

    __tablename__ = "stamps"
    __table_args__ = (Index(None, "time", "position"),)

    position: Mapped[int] = mapped_column(
        Position, ForeignKey("log_entries.position"), primary_key=True, autoincrement=False
    )
    time: Mapped[datetime | None]
    response: Mapped[bytes | None]


class ServiceKey(Base):
    """The private half of the key in use. A replaced key is deleted."""

    __tablename__ = "service_keys"

    key_id: Mapped[str] = mapped_column(String(64), primary_key=True)
    sealed: Mapped[bytes]

    @classmethod
    def sealing(cls, key: PrivateKey, ring: KeyRing) -> Self:
        row = cls(key_id=key_id(key))
        row.sealed = ring.seal(private_pem(key), context=row.context)
        return row

    @property
    def context(self) -> str:
        return f"The service's key {self.key_id}"

    def unseal(self, ring: KeyRing) -> PrivateKey:
        return parse_private_key(ring.unseal(self.sealed, context=self.context))
