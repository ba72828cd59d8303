"""Lists, newest first, by cursor: a page costs the same however deep it lies."""

from typing import Annotated, Any, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, Field
from sqlalchemy import Select, select

from app.database import Db
from app.records import ID_PATTERN, Owned, Record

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
    db: Db, table: type[Record], query: Select[Any], paging: PageIn, shape: type[_Item]
) -> Page[_Item]:
    if paging.cursor is not None:
        query = query.where(table.id < paging.cursor)
    rows = db.scalars(query.order_by(table.id.desc()).limit(paging.limit + 1)).all()
    shown = rows[: paging.limit]
    return Page(
        items=[shape.model_validate(row) for row in shown],
        next_cursor=shown[-1].id if len(rows) > len(shown) else None,
    )


def owned_page(
    db: Db, table: type[Owned], paging: PageIn, shape: type[_Item], *, account_id: str
) -> Page[_Item]:
    return page_of(db, table, select(table).where(table.account_id == account_id), paging, shape)
