from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Request

from flare.app.accounts.callers import Caller, Owner
from flare.app.accounts.idempotency import Idempotent
from flare.app.fingerprints.schemas import SetOut
from flare.app.fingerprints.tables import RegistrationRow
from flare.app.http.dependencies import Shared
from flare.app.http.middleware import allow_body
from flare.app.http.pages import Page, Paging, owned_page
from flare.app.http.schemas import Id, Sha256
from flare.app.http.signed import ENVELOPE_BODY, ExactJson, Signed, json_body
from flare.app.records import get_owned
from flare.app.registrations import service
from flare.app.registrations.reveals import reveal
from flare.app.registrations.schemas import RegistrationOut
from flare.evidence.encoding import MAX_JSON_BYTES
from flare.evidence.kit import Kit

router = APIRouter(prefix="/registrations", tags=["registrations"])


async def _kit(_: Owner, request: Request, shared: Shared) -> Kit:
    allow_body(request.scope, min(MAX_JSON_BYTES, shared.settings.max_upload_bytes))
    return await run_sync(Kit.from_bytes, await request.body())


@router.post("", status_code=201, openapi_extra=ENVELOPE_BODY)
def register(
    owner: Owner, envelope: Signed, idempotent: Idempotent, shared: Shared
) -> RegistrationOut:
    """Log a signed `registration` statement, and get its receipt."""
    return idempotent.write(
        RegistrationOut,
        lambda db: service.register(db, shared.ring, envelope, owner=owner),
        body=envelope.digest(),
    )


@router.get("")
def list_registrations(caller: Caller, paging: Paging, shared: Shared) -> Page[RegistrationOut]:
    """Your registrations."""
    with shared.database.reading() as db:
        return owned_page(db, RegistrationRow, paging, RegistrationOut, account_id=caller.id)


@router.get("/statement")
def draft_registration(owner: Owner, set_id: Id, key_id: Sha256, shared: Shared) -> ExactJson:
    """The bytes to sign in order to register a set that the service made."""
    with shared.database.reading() as db:
        return ExactJson(service.statement_for(db, set_id, owner=owner, key=key_id).payload())


@router.get("/{registration_id}")
def get_registration(caller: Caller, registration_id: Id, shared: Shared) -> RegistrationOut:
    """A registration, with its receipt."""
    with shared.database.reading() as db:
        found = get_owned(db, RegistrationRow, registration_id, account_id=caller.id)
        return RegistrationOut.model_validate(found)


@router.post(
    "/{registration_id}/reveal",
    status_code=202,
    openapi_extra=json_body("The kit that `flare fingerprint` wrote."),
)
def reveal_set(
    owner: Owner,
    registration_id: Id,
    policy_id: Id,
    kit: Annotated[Kit, Depends(_kit)],
    idempotent: Idempotent,
    shared: Shared,
) -> SetOut:
    """Reveal a set of your own making, for an uploaded policy. `job` refuses a false claim."""
    return idempotent.write(
        SetOut,
        lambda db: reveal(
            db, shared.blobs, registration_id, kit, policy_id=policy_id, account_id=owner.id
        ),
        body=kit.digest(),
    )
