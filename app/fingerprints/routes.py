from fastapi import APIRouter

from flare.app.accounts.callers import Caller, Owner
from flare.app.accounts.idempotency import Idempotent
from flare.app.fingerprints import service
from flare.app.fingerprints.schemas import SetIn, SetOut
from flare.app.fingerprints.tables import SetRow
from flare.app.http.dependencies import Shared
from flare.app.http.pages import Page, Paging, owned_page
from flare.app.http.schemas import Id
from flare.app.records import get_owned

router = APIRouter(prefix="/fingerprint-sets", tags=["fingerprint sets"])


@router.post("", status_code=202)
def request_set(owner: Owner, wanted: SetIn, idempotent: Idempotent, shared: Shared) -> SetOut:
    """Ask for a fingerprint set of a policy that has passed its play check."""
    return idempotent.write(
        SetOut,
        lambda db: service.request_set(db, shared.blobs, wanted, account_id=owner.id),
        body=wanted,
    )


@router.get("")
def list_sets(caller: Caller, paging: Paging, shared: Shared) -> Page[SetOut]:
    """Your fingerprint sets."""
    with shared.database.reading() as db:
        return owned_page(db, SetRow, paging, SetOut, account_id=caller.id)


@router.get("/{set_id}")
def get_set(caller: Caller, set_id: Id, shared: Shared) -> SetOut:
    """A set's summary. No route gives its masks or its key."""
    with shared.database.reading() as db:
        return SetOut.model_validate(get_owned(db, SetRow, set_id, account_id=caller.id))


@router.post("/{set_id}/renew", status_code=202)
def renew_set(owner: Owner, set_id: Id, idempotent: Idempotent) -> SetOut:
    """Ask for fresh masks from a registered set's key. They inherit its registration and date."""
    return idempotent.write(SetOut, lambda db: service.renew_set(db, set_id, account_id=owner.id))
