from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query

from flare.app.accounts.callers import Caller, Owner
from flare.app.accounts.idempotency import Idempotent
from flare.app.holds import confirm
from flare.app.http.dependencies import Shared
from flare.app.http.pages import Page, Paging, owned_page
from flare.app.http.schemas import Id
from flare.app.policies import service
from flare.app.policies.schemas import PolicyIn, PolicyOut
from flare.app.policies.tables import PolicyRow
from flare.app.records import get_owned
from flare.app.uploads.service import FILE_BODY, accept_upload

router = APIRouter(prefix="/policies", tags=["policies"])


@router.post("", status_code=202, openapi_extra=FILE_BODY)
async def add_policy(
    owner: Owner, query: Annotated[PolicyIn, Query()], idempotent: Idempotent, shared: Shared
) -> PolicyOut:
    """Upload a policy. A bad or ill-fitting file is refused here; `job` checks that it can play.

    For a task with no simulator, leave `env` out and zip the policy with its observations.
    """
    return await accept_upload(
        idempotent,
        query,
        PolicyOut,
        lambda db, upload: service.add_policy(db, shared.blobs, upload, account_id=owner.id),
        profile=await run_sync(query.resolved),
        actions=query.actions,
    )


@router.get("")
def list_policies(caller: Caller, paging: Paging, shared: Shared) -> Page[PolicyOut]:
    """Your policies."""
    with shared.database.reading() as db:
        return owned_page(db, PolicyRow, paging, PolicyOut, account_id=caller.id)


@router.get("/{policy_id}")
def get_policy(caller: Caller, policy_id: Id, shared: Shared) -> PolicyOut:
    """A policy, with its mean return beside a random player's."""
    with shared.database.reading() as db:
        return PolicyOut.model_validate(get_owned(db, PolicyRow, policy_id, account_id=caller.id))


@router.post("/{policy_id}/confirm")
def confirm_policy(caller: Caller, policy_id: Id, idempotent: Idempotent) -> PolicyOut:
    """Keep a policy that a restore of the service put on hold."""
    return idempotent.write(
        PolicyOut, lambda db: confirm(db, PolicyRow, policy_id, account_id=caller.id)
    )
