from fastapi import APIRouter

from flare.app.accounts.callers import Caller
from flare.app.erasure.service import erase_policy, erase_suspect, finish_erasures
from flare.app.http.dependencies import Shared
from flare.app.http.schemas import Id

router = APIRouter()


@router.delete("/policies/{policy_id}", status_code=204, tags=["policies"])
def delete_policy(caller: Caller, policy_id: Id, shared: Shared) -> None:
    """Erase a policy's file and its sets for good, unless a case is open on them."""
    with shared.database.writing() as db:
        erase_policy(db, policy_id, account_id=caller.id)
    finish_erasures(shared)


@router.delete("/suspects/{suspect_id}", status_code=204, tags=["suspects"])
def delete_suspect(caller: Caller, suspect_id: Id, shared: Shared) -> None:
    """Erase a suspect's file or credentials for good, unless a case is open on it."""
    with shared.database.writing() as db:
        erase_suspect(db, suspect_id, account_id=caller.id)
    finish_erasures(shared)
