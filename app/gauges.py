"""The metrics that are read from the database. No label names a party or an object."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from flare.app.database import Database, Db
from flare.app.health import OUTAGES
from flare.app.jobs.tables import ACTIVE_STATES, Job, JobState
from flare.app.lanes import Lane
from flare.app.log.service import log_size
from flare.app.metrics import PROCESS
from flare.app.webhooks.tables import Delivery


def exposition(database: Database) -> bytes:
    return generate_latest(PROCESS) + generate_latest(_Installation(database))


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
