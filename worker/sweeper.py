"""Putting right what a crash or a cancellation left."""

from datetime import timedelta

from sqlalchemy import delete

from app.dashboard.sessions import forget_old_sessions
from app.http.idempotency import forget_old_replies
from app.jobs import leases
from app.jobs.tables import ACTIVE_STATES, Job, JobKind
from app.logs import get_logger
from app.policies.erasure import shred
from app.resources import Resources
from worker.kinds import checkpoint_file

_GRACE = timedelta(hours=1)
"""A request stages its file before any job row names it."""

_log = get_logger("jobs")


def sweep(resources: Resources, *, alone: bool = False) -> None:
    """`alone` says that no request or worker is running, so nothing needs time to finish."""
    settings = resources.settings
    with resources.database.writing() as db:
        before = db.now if alone else db.now - _GRACE
        waited = timedelta(seconds=0 if alone else settings.upload_check_seconds)
        abandoned = Job.kind == JobKind.READ_UPLOAD, Job.created_at < before - waited
        db.execute(delete(Job).where(*abandoned))
        reclaimed = leases.reclaim(db, max_attempts=settings.max_attempts, unexpired_too=alone)
        forget_old_replies(db)
        forget_old_sessions(db)
        shred(db, resources.blobs)
    if reclaimed:
        _log.warning("jobs reclaimed", count=reclaimed)
    with_checkpoints = {file.stem for file in settings.checkpoint_folder.glob("*.checkpoint")}
    for job_id in resources.blobs.staging_jobs(before=before) | with_checkpoints:
        clear_leftovers(resources, job_id)


def clear_leftovers(resources: Resources, job_id: str) -> None:
    """Delete an ended job's staged blobs and its checkpoint."""
    with resources.database.reading() as db:
        job = db.get(Job, job_id)
    # The request that waits on an upload's reading still needs the file, and discards it itself.
    if job is not None and (job.state in ACTIVE_STATES or job.kind is JobKind.READ_UPLOAD):
        return
    resources.blobs.discard(job_id)
    checkpoint_file(resources.settings, job_id).unlink(missing_ok=True)
