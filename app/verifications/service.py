from app.accounts.tables import Account
from app.database import Db
from app.fingerprints.service import get_registered_set
from app.jobs.service import require_success, submit
from app.jobs.tables import JobKind
from app.records import get_owned, new_id
from app.suspects.tables import Suspect
from app.verifications.evidence import log_acceptance
from app.verifications.schemas import VerificationIn
from app.verifications.tables import Verification
from core.envs.profile import Profile
from core.errors import PolicyMismatchError
from core.evidence.sealing import KeyRing


def request_verification(
    db: Db, ring: KeyRing, wanted: VerificationIn, *, owner: Account
) -> Verification:
    """The nonce is drawn here, after the suspect is fixed, and logged before any query."""
    fingerprints, registration = get_registered_set(db, wanted.set_id, account_id=owner.id)
    suspect = get_owned(db, Suspect, wanted.suspect_id, account_id=owner.id)
    ours, theirs = (Profile.model_validate(row.profile) for row in (fingerprints.policy, suspect))
    if ours != theirs:
        raise PolicyMismatchError(
            f"The fingerprint set is for {ours}, but {suspect.name} was uploaded for {theirs}. "
            "Upload the suspect under the set's profile."
        )
    verification_id = new_id("ver")
    job = submit(db, JobKind.VERIFICATION, account_id=owner.id, subject_id=verification_id)
    index = log_acceptance(db, ring, registration, suspect, owner=owner, nonce=int(job.seed))
    verification = Verification(
        id=verification_id,
        created_at=db.now,
        account_id=owner.id,
        fingerprints=fingerprints,
        suspect=suspect,
        acceptance_index=index,
        job=job,
    )
    db.add(verification)
    return verification


def get_finished_verification(db: Db, verification_id: str, *, account_id: str) -> Verification:
    verification = get_owned(db, Verification, verification_id, account_id=account_id)
    subject = f"The verification {verification.id}"
    require_success(verification.job, subject=subject, remedy="Ask for a new one.")
    return verification
