"""Lists, newest first, by cursor: a page costs the same however deep it lies."""

from collections.abc import Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Select, select, union_all

from flare.app.database import Db
from flare.app.records import ID_PATTERN, Owned, Record

_Item = TypeVar("_Item", bound=BaseModel)


class PageIn(BaseModel):
    limit: int = Field(default=50, ge=1, le=200)
    cursor: str | None = Field(
        default=None, pattern=ID_PATTERN, description="The previous page's `next_cursor`."
    )


Paging = Annotated[PageIn, Query()]


class Page(BaseModel, Generic[_Item]):
    items: list[_Item]
    next_cursor: str | None = Field(description="Null on the last page.", examples=[None])


def page_of(
    db: Db,
    table: type[Record],
    query: Select[Any],
    paging: PageIn,
    shape: type[_Item],
    *,
    any_of: Sequence[ColumnElement[bool]] = (),
) -> Page[_Item]:
    """With `any_of`, only the rows that meet one of those conditions.

    Each is read from its own index. For an OR, a database would scan the table.
    """
    if paging.cursor is not None:
        query = query.where(table.id < paging.cursor)
    newest = query.order_by(table.id.desc()).limit(paging.limit + 1)
    if len(any_of) > 1:
        parts = (newest.with_only_columns(table.id).where(way).subquery() for way in any_of)
        any_of = [table.id.in_(union_all(*(select(part.c.id) for part in parts)))]
    rows = db.scalars(newest.where(*any_of)).all()
    shown = rows[: paging.limit]
    return Page(
        items=[shape.model_validate(row) for row in shown],
        next_cursor=shown[-1].id if len(rows) > len(shown) else None,
    )


def owned_page(
    db: Db, table: type[Owned], paging: PageIn, shape: type[_Item], *, account_id: str
) -> Page[_Item]:
    return page_of(db, table, select(table).where(table.account_id == account_id), paging, shape)
