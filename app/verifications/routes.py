from fastapi import APIRouter

from flare.app.accounts.callers import Caller, Owner
from flare.app.accounts.idempotency import Idempotent
from flare.app.http.dependencies import Shared
from flare.app.http.pages import Page, Paging, owned_page
from flare.app.http.schemas import Id
from flare.app.http.signed import ExactJson
from flare.app.records import get_owned
from flare.app.verifications import service
from flare.app.verifications.evidence import export_bundle
from flare.app.verifications.schemas import VerificationIn, VerificationOut
from flare.app.verifications.tables import Verification

router = APIRouter(prefix="/verifications", tags=["verifications"])


@router.post("", status_code=202)
def request_verification(
    owner: Owner, wanted: VerificationIn, idempotent: Idempotent, shared: Shared
) -> VerificationOut:
    """Ask whether a suspect is a copy of the policy behind a fingerprint set."""
    return idempotent.write(
        VerificationOut,
        lambda db: service.request_verification(db, shared.ring, wanted, owner=owner),
        body=wanted,
    )


@router.get("")
def list_verifications(caller: Caller, paging: Paging, shared: Shared) -> Page[VerificationOut]:
    """Your verifications, cancelled and failed ones too."""
    with shared.database.reading() as db:
        return owned_page(db, Verification, paging, VerificationOut, account_id=caller.id)


@router.get("/{verification_id}")
def get_verification(caller: Caller, verification_id: Id, shared: Shared) -> VerificationOut:
    """The verdict, its reason, the scores and each mask's agreement."""
    with shared.database.reading() as db:
        found = get_owned(db, Verification, verification_id, account_id=caller.id)
        return VerificationOut.model_validate(found)


@router.get("/{verification_id}/bundle")
def get_bundle(caller: Caller, verification_id: Id, shared: Shared) -> ExactJson:
    """The evidence for a verdict, which anyone can check offline. It holds no secret."""
    with shared.database.reading() as db:
        found = service.get_finished_verification(db, verification_id, account_id=caller.id)
        return ExactJson(export_bundle(db, shared.ring, found).to_file())


@router.get("/{verification_id}/transcript")
def get_transcript(caller: Caller, verification_id: Id, shared: Shared) -> ExactJson:
    """All that the verdict was computed from. It holds the masks' targets: show only a judge."""
    with shared.database.reading() as db:
        sha256 = service.get_transcript_sha256(db, verification_id, account_id=caller.id)
    return ExactJson(shared.blobs.read(sha256))
