"""Prometheus metrics. No label names a party or an object."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from flare.app.database import Database, Db
from flare.app.health import OUTAGES
from flare.app.jobs.tables import ACTIVE_STATES, Job, JobState, Lane
from flare.app.log.service import log_size
from flare.app.webhooks.tables import Delivery

_PROCESS = CollectorRegistry()
ProcessCollector(registry=_PROCESS)

REQUEST_SECONDS = Histogram(
    "flare_request_seconds",
    "Requests that this process answered.",
    ["method", "route", "status"],
    buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
    registry=_PROCESS,
)
ATTEMPT_SECONDS = Histogram(
    "flare_attempt_seconds",
    "Attempts at jobs that this process made.",
    ["lane", "outcome"],
    buckets=(0.3, 1, 3, 10, 30, 100, 300, 1000, 3600),
    registry=_PROCESS,
)


def exposition(database: Database) -> bytes:
    return generate_latest(_PROCESS) + generate_latest(_Installation(database))


class _Installation(Collector):
    """The same from every process, since it is read from the database."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> list[Gauge]:
        gauges = []
        with suppress(*OUTAGES), self._database.reading() as db:
            gauges = list(_gauges(db))
        return [*gauges, Gauge("flare_database_up", "1 if it answered.", value=bool(gauges))]


def _gauges(db: Db) -> Iterator[Gauge]:
    active = select(Job.lane, Job.state, func.count(), func.min(Job.created_at))
    rows = db.execute(active.where(Job.state.in_(ACTIVE_STATES)).group_by(Job.lane, Job.state))
    found = {(lane, state): (count, oldest) for lane, state, count, oldest in rows}
    jobs = Gauge("flare_jobs", "Jobs that are queued or running.", labels=["lane", "state"])
    ages = Gauge("flare_oldest_queued_seconds", "The longest wait for a worker.", labels=["lane"])
    for lane, state in product(Lane, ACTIVE_STATES):
        count, oldest = found.get((lane, state), (0, db.now))
        jobs.add_metric([lane, state], count)
        if state is JobState.QUEUED:
            ages.add_metric([lane], (db.now - oldest).total_seconds())
    yield from (jobs, ages)
    pending = db.scalar(select(func.count()).where(Delivery.due_at.is_not(None)))
    yield Gauge("flare_pending_webhooks", "Deliveries that have not yet arrived.", value=pending)
    yield Gauge("flare_log_entries", "The size of the transparency log.", value=log_size(db))
