"""The embedded runner: threads that poll each lane of the job table, and do the chores."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from app.jobs.leases import next_queued
from app.jobs.tables import Lane
from app.logs import get_logger, trace
from app.resources import Resources
from core.evidence.errors import TimestampError
from worker.children import Children
from worker.courier import deliver_next
from worker.run import run_job
from worker.stamper import Authority, stamp_next
from worker.sweeper import sweep

_POLL_SECONDS = 2
_STAMP_POLL_SECONDS = 0.5
_SWEEP_SECONDS = 5
_DELIVERY_POLL_SECONDS = 1
_COURIERS = 4
"""So that one slow receiver does not hold up the others."""

_log = get_logger("runner")


class _Runner:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._children = Children(resources.settings)
        self._stopping = threading.Event()
        self._bells = {lane: threading.Event() for lane in Lane}
        steps: list[Callable[[], None]] = [partial(self._work, lane) for lane in Lane]
        steps += [self._deliver] * _COURIERS
        if authority := Authority.configured(resources.settings):
            steps.append(partial(self._stamp, authority))
        self._threads = [
            threading.Thread(target=self._repeat, args=(step,), daemon=True)
            for step in (*steps, self._tidy)
        ]

    def start(self) -> None:
        self._resources.database.on_queued(lambda _job_id: self._ring())
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._ring()
        for thread in self._threads:
            thread.join()
        self._children.retire(idle_seconds=0)

    def _ring(self) -> None:
        for bell in self._bells.values():
            bell.set()

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                step()
            except Exception as error:
                # Storage may come back. A job that this step held returns when its lease ends.
                _log.error("runner step failed", trace=trace(error))
                self._stopping.wait(_POLL_SECONDS)

    def _work(self, lane: Lane) -> None:
        with self._resources.database.reading() as db:
            job_id = next_queued(db, lane)
        if job_id is None:
            self._bells[lane].wait(_POLL_SECONDS)
            self._bells[lane].clear()
        else:
            run_job(self._resources, job_id, children=self._children, stopping=self._stopping)

    def _stamp(self, authority: Authority) -> None:
        try:
            if not stamp_next(self._resources.database, authority):
                self._stopping.wait(_STAMP_POLL_SECONDS)
        except TimestampError as error:
            _log.warning("time-stamp postponed", cause=str(error))
            self._stopping.wait(self._resources.settings.tsa_retry_seconds)

    def _deliver(self) -> None:
        if not deliver_next(self._resources):
            self._stopping.wait(_DELIVERY_POLL_SECONDS)

    def _tidy(self) -> None:
        if not self._stopping.wait(_SWEEP_SECONDS):
            self._children.retire(idle_seconds=self._resources.settings.child_idle_seconds)
            sweep(self._resources)


@contextmanager
def running_jobs(resources: Resources) -> Iterator[None]:
    """Run jobs until the block ends. Those in progress then go back to the queue."""
    runner = _Runner(resources)
    runner.start()
    try:
        yield
    finally:
        runner.stop()
