"""What all tables share: ids, times, column types, and the rule of who may read a row."""

import base64
import secrets
import time
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar, TypeVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Enum,
    ForeignKey,
    Integer,
    MetaData,
    String,
    TypeDecorator,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from flare.app.errors import NotFoundError

Json = dict[str, Any]

ID_PATTERN = r"^[a-z]{3}_[0-9a-v]{16}$"

_RANDOM_BITS = 27

Position = BigInteger().with_variant(Integer, "sqlite")
"""SQLite keeps a table in the order of its key only if that is an INTEGER."""


def new_id(prefix: str) -> str:
    """Ids sort by age, so that a page's cursor is an id. They are unique, but no secret."""
    number = (time.time_ns() // 1000) << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)
    return f"{prefix}_{base64.b32hexencode(number.to_bytes(10)).decode().lower()}"


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite drops a time's zone, so this puts it back."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        datetime: UtcDateTime,
        Json: JSON(none_as_null=True),
        list[str]: JSON,
        # Plain strings, so that a new member needs no migration.
        StrEnum: Enum(
            StrEnum,
            native_enum=False,
            length=32,
            values_callable=lambda members: [member.value for member in members],
        ),
    }


class Record(Base):
    __abstract__ = True

    noun: ClassVar[str]
    """What messages call a row."""

    id: Mapped[str] = mapped_column(String(40), primary_key=True, sort_order=-3)
    created_at: Mapped[datetime] = mapped_column(sort_order=-2)


class Owned(Record):
    __abstract__ = True

    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"), sort_order=-1)


_Record = TypeVar("_Record", bound=Record)
_Owned = TypeVar("_Owned", bound=Owned)


def not_found(table: type[Record]) -> NotFoundError:
    """Leaves out the id, which may be a secret pasted in the wrong place."""
    return NotFoundError(f"There is no {table.noun} with that id.")


def get_row(db: Session, table: type[_Record], row_id: str) -> _Record:
    row = db.get(table, row_id)
    if row is None:
        raise not_found(table)
    return row


def get_owned(db: Session, table: type[_Owned], row_id: str, *, account_id: str) -> _Owned:
    """Another party's row fails exactly as a missing one does."""
    row = get_row(db, table, row_id)
    if row.account_id != account_id:
        raise not_found(table)
    return row
