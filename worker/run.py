"""One attempt at one job. Every kind of worker calls `run_job`, with nothing but the job's id."""

import threading
import time

from app.http.problems import Problem
from app.jobs import leases
from app.jobs.leases import Lease
from app.jobs.tables import Job
from app.logs import get_logger, trace
from app.records import get_row
from app.resources import Resources
from core.errors import FlareError
from worker.children import Child, Children
from worker.kinds import KINDS
from worker.sweeper import clear_leftovers
from worker.tasks import Crashed, Done, Ending, Order, Refused, Working

_RENEW_SECONDS = 0.5
"""Also how soon progress shows, and a cancellation takes effect."""

_log = get_logger("jobs")


def run_job(
    resources: Resources, job_id: str, *, children: Children, stopping: threading.Event
) -> None:
    """Do nothing unless the job is queued. Once `stopping` is set, put it back in the queue."""
    with resources.database.writing() as db:
        lease = leases.claim(db, job_id, lease_seconds=resources.settings.lease_seconds)
    if lease is None:
        return
    try:
        order = _plan(resources, lease)
        with children.borrow() as child:
            _log.info("job started", job_id=job_id, attempt=lease.attempt, pid=child.pid)
            child.start(order)
            ending = _follow(resources, lease, child, stopping)
        _finish(resources, lease, ending)
    except FlareError as error:
        _finish(resources, lease, Refused(problem=Problem.of(error)))
    except Exception as error:
        cause = f"its worker raised {type(error).__name__}"
        _finish(resources, lease, Crashed(cause=cause, trace=trace(error)))
    clear_leftovers(resources, job_id)


def _plan(resources: Resources, lease: Lease) -> Order:
    with resources.database.reading() as db:
        job = get_row(db, Job, lease.job_id)
        task = KINDS[job.kind].plan(db, resources, job)
        return Order(job_id=job.id, seed=int(job.seed), task=task)


def _follow(
    resources: Resources, lease: Lease, child: Child, stopping: threading.Event
) -> Ending | None:
    """Relay progress and renew the lease. None if the worker stops, or loses the job."""
    latest, renewed_at = Working(progress=0, stage="starting"), time.monotonic()
    while not stopping.is_set():
        report = child.next_report(timeout_seconds=_RENEW_SECONDS)
        if isinstance(report, Ending):
            return report
        latest = report or latest
        if time.monotonic() - renewed_at < _RENEW_SECONDS:
            continue
        with resources.database.writing() as db:
            held = leases.renew(
                db,
                lease,
                lease_seconds=resources.settings.lease_seconds,
                progress=latest.progress,
                stage=latest.stage,
            )
        if not held:
            break
        renewed_at = time.monotonic()
    return None


def _finish(resources: Resources, lease: Lease, ending: Ending | None) -> None:
    """The job's new state and its result are one transaction."""
    with resources.database.writing() as db:
        match ending:
            case Done(outcome=outcome):
                if leases.succeed(db, lease):
                    job = get_row(db, Job, lease.job_id)
                    KINDS[job.kind].store(db, resources, job, outcome)
            case Refused(problem=problem):
                leases.fail(db, lease, problem)
            case Crashed(cause=cause, trace=places):
                _log.error("job crashed", job_id=lease.job_id, cause=cause, trace=places)
                max_attempts = resources.settings.max_attempts
                leases.record_crash(db, lease, cause=cause, max_attempts=max_attempts)
            case None:
                leases.release(db, lease)
    outcome_name = ending.kind if ending else "stopped"
    _log.info("attempt ended", job_id=lease.job_id, attempt=lease.attempt, outcome=outcome_name)
