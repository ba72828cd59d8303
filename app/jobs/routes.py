from fastapi import APIRouter

from app.http.callers import Caller, Shared
from app.http.idempotency import Once
from app.http.pages import Page, Paging, page_of
from app.http.schemas import Id
from app.jobs import service
from app.jobs.schemas import JobOut
from app.jobs.tables import Job

router = APIRouter(prefix="/jobs", tags=["jobs"])


@router.get("")
def list_jobs(caller: Caller, paging: Paging, shared: Shared) -> Page[JobOut]:
    """Your jobs. An admin also sees other admins' pool jobs."""
    with shared.database.reading() as db:
        return page_of(db, Job, service.visible_jobs(caller), paging, JobOut)


@router.get("/{job_id}")
def get_job(caller: Caller, job_id: Id, shared: Shared) -> JobOut:
    """A job's state and progress."""
    with shared.database.reading() as db:
        return JobOut.model_validate(service.get_job(db, caller, job_id))


@router.post("/{job_id}/cancel")
def cancel_job(caller: Caller, job_id: Id, once: Once) -> JobOut:
    """Stop a queued or running job. It stores no result."""
    return once.write(JobOut, lambda db: service.cancel(db, caller, job_id))
