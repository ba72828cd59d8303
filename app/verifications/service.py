from app.database import Db
from app.fingerprints.service import get_finished_set
from app.jobs.service import submit
from app.jobs.tables import JobKind
from app.records import get_owned, new_id
from app.suspects.tables import Suspect
from app.verifications.schemas import VerificationIn
from app.verifications.tables import Verification
from core.envs.profile import Profile
from core.errors import PolicyMismatchError


def request_verification(db: Db, wanted: VerificationIn, *, account_id: str) -> Verification:
    """The nonce is drawn here, after the suspect is fixed."""
    fingerprints = get_finished_set(db, wanted.set_id, account_id=account_id)
    suspect = get_owned(db, Suspect, wanted.suspect_id, account_id=account_id)
    ours, theirs = (Profile.model_validate(row.profile) for row in (fingerprints.policy, suspect))
    if ours != theirs:
        raise PolicyMismatchError(
            f"The fingerprint set is for {ours}, but {suspect.name} was uploaded for {theirs}. "
            "Upload the suspect under the set's profile."
        )
    verification = Verification(
        id=new_id("ver"),
        created_at=db.now,
        account_id=account_id,
        fingerprints=fingerprints,
        suspect=suspect,
    )
    verification.job = submit(
        db, JobKind.VERIFICATION, account_id=account_id, subject_id=verification.id
    )
    db.add(verification)
    return verification
