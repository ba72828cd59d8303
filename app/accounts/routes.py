from fastapi import APIRouter
from sqlalchemy import select

from flare.app.accounts import service
from flare.app.accounts.callers import Admin, Caller
from flare.app.accounts.idempotency import Idempotent
from flare.app.accounts.schemas import AccountOut, KeyIn, KeyOut, NewKeyOut
from flare.app.accounts.tables import ApiKey
from flare.app.http.dependencies import Shared
from flare.app.http.pages import Page, Paging, page_of
from flare.app.http.schemas import Id

router = APIRouter(tags=["accounts"])


@router.get("/account")
def get_account(caller: Caller) -> AccountOut:
    """The account that the key belongs to."""
    return AccountOut.model_validate(caller)


@router.post("/keys", status_code=201)
def create_key(_: Admin, wanted: KeyIn, idempotent: Idempotent) -> NewKeyOut:
    """Make an API key. For admins."""
    return idempotent.write(
        NewKeyOut, lambda db: service.create_key(db, wanted), body=wanted, withhold={"secret"}
    )


@router.get("/keys")
def list_keys(_: Admin, paging: Paging, shared: Shared) -> Page[KeyOut]:
    """Every key, without its secret. For admins."""
    with shared.database.reading() as db:
        return page_of(db, ApiKey, select(ApiKey), paging, KeyOut)


@router.post("/keys/{key_id}/revoke")
def revoke_key(_: Admin, key_id: Id, idempotent: Idempotent) -> KeyOut:
    """Revoke a key at once. Its account keeps its objects. For admins."""
    return idempotent.write(KeyOut, lambda db: service.revoke_key(db, key_id))
