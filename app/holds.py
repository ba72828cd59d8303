"""After a restore, a policy or a suspect is held, since its owner may have erased it."""

from datetime import datetime
from typing import TypeVar

from sqlalchemy.orm import Mapped

from flare.app.database import Db
from flare.app.errors import ConflictError
from flare.app.records import Owned, get_owned


class Erasable(Owned):
    __abstract__ = True

    erased_at: Mapped[datetime | None]
    held_at: Mapped[datetime | None]
    """Set by a restore, until its owner confirms it."""


_Row = TypeVar("_Row", bound=Erasable)


def require_not_held(row: Erasable) -> None:
    if row.held_at and not row.erased_at:
        raise ConflictError(
            f"The {row.noun} {row.id} is on hold: the service was restored from a backup, and "
            "cannot know whether it had been erased since. Its owner can keep it with "
            f"`flare {row.__tablename__} confirm {row.id}` "
            f"(POST /v1/{row.__tablename__}/{row.id}/confirm), or erase it."
        )


def confirm(db: Db, table: type[_Row], row_id: str, *, account_id: str) -> _Row:
    row = get_owned(db, table, row_id, account_id=account_id)
    if row.erased_at:
        raise ConflictError(f"The {row.noun} {row.id} has been erased. Add it again.")
    row.held_at = None
    return row
