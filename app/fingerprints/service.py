from secrets import token_bytes

from app.blobs import Blobs
from app.database import Db
from app.fingerprints.schemas import SetIn
from app.fingerprints.tables import SetRow
from app.jobs.service import require_success, submit
from app.jobs.tables import JobKind
from app.policies.service import get_playing_policy
from app.records import get_owned, new_id
from core.fingerprint.sets import KEY_BYTES


def request_set(db: Db, blobs: Blobs, wanted: SetIn, *, account_id: str) -> SetRow:
    """Draw the set's secret key, and queue the making of its masks."""
    policy = get_playing_policy(db, wanted.policy_id, account_id=account_id)
    set_id = new_id("set")
    job = submit(db, JobKind.FINGERPRINT, account_id=account_id, subject_id=set_id)
    key = blobs.stage(token_bytes(KEY_BYTES), job_id=job.id)
    fingerprints = SetRow(
        id=set_id,
        created_at=db.now,
        account_id=account_id,
        policy=policy,
        method=wanted.method,
        key_sha256=blobs.keep(key),
        job=job,
    )
    db.add(fingerprints)
    return fingerprints


def get_finished_set(db: Db, set_id: str, *, account_id: str) -> SetRow:
    fingerprints = get_owned(db, SetRow, set_id, account_id=account_id)
    subject = f"The fingerprint set {fingerprints.id}"
    require_success(fingerprints.job, subject=subject, remedy="Ask for a new one.")
    return fingerprints
