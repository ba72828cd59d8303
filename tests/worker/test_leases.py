from datetime import UTC, datetime, timedelta

import pytest

from flare.app.accounts.idempotency import StoredReply
from flare.app.accounts.tables import Account
from flare.app.jobs import leases
from flare.app.jobs.service import cancel, submit
from flare.app.jobs.tables import Job, JobKind, JobState
from flare.app.settings import load_settings
from flare.app.startup import open_resources
from flare.worker.handlers import scratch_of
from flare.worker.sweeper import sweep
from tests.app.harness import make_key, stored_files


class World:
    """One queued job, under a clock that moves only when told."""

    def __init__(self):
        self.now = datetime.now(UTC)

    def open(self, resources):
        self.resources, self.account_id = resources, make_key(resources).account.id
        self.job_id = self.do(submit, JobKind.PLAY_CHECK, account_id=self.account_id).id

    def do(self, step, *args, **options):
        with self.resources.database.writing() as db:
            return step(db, *args, **options)

    def claim(self):
        return self.do(leases.claim, self.job_id, lease_seconds=30)

    def renew(self, lease):
        return self.do(leases.renew, lease, lease_seconds=30, progress=0.5, stage="half")

    def sweep_after(self, **time):
        self.now += timedelta(**time)
        sweep(self.resources)

    @property
    def job(self):
        return self.do(lambda db: db.get(Job, self.job_id))


@pytest.fixture
def world(tmp_path, backend):
    made, settings = World(), load_settings(tmp_path, **backend())
    with open_resources(settings, clock=lambda: made.now, sets_up=True) as resources:
        made.open(resources)
        yield made


def test_job_is_claimed_once(world):
    assert world.claim().attempt == 1
    assert world.claim() is None


def test_renewed_lease_outlives_the_sweeper(world):
    lease = world.claim()
    for _ in range(3):
        world.sweep_after(seconds=20)
        assert world.renew(lease)
    assert (world.job.state, world.job.progress) == (JobState.RUNNING, 0.5)


def test_replaced_worker_can_write_nothing(world):
    stalled, seed = world.claim(), world.job.seed
    world.sweep_after(seconds=31)
    current = world.claim()
    assert not world.renew(stalled)
    assert not world.do(leases.succeed, stalled)
    assert not world.do(leases.release, stalled)
    assert world.do(leases.succeed, current)
    assert not world.do(leases.succeed, current)
    assert (world.job.state, world.job.attempt, world.job.seed) == (JobState.SUCCEEDED, 2, seed)


def test_cancelled_job_takes_no_result(world):
    lease = world.claim()
    world.do(lambda db: cancel(db, db.get(Account, world.account_id), world.job_id))
    assert not world.renew(lease)
    assert not world.do(leases.succeed, lease)
    assert not world.do(leases.release, lease)
    assert world.job.state is JobState.CANCELLED


def test_job_that_always_loses_its_worker_fails(world):
    for _ in range(3):
        assert world.claim()
        world.sweep_after(seconds=31)
    assert world.job.state is JobState.FAILED
    assert "after 3 attempts" in world.job.error["detail"]


def test_clean_stops_use_up_no_attempts(world):
    for _ in range(5):
        assert world.do(leases.release, world.claim())
    assert (world.job.state, world.job.crashes) == (JobState.QUEUED, 0)


def test_sweeper_clears_only_what_no_job_needs(world):
    resources = world.resources
    for job_id in world.job_id, "job_abandoned":
        resources.blobs.stage(b"weights", job_id=job_id)
    scratch = scratch_of(resources.settings, world.job_id)
    scratch.mkdir(parents=True)
    (scratch / "checkpoint").touch()
    world.sweep_after(minutes=10)
    assert len(stored_files(resources.settings)) == 3
    world.sweep_after(hours=2)
    assert [world.job_id in str(file) for file in stored_files(resources.settings)] == [True] * 2
    world.do(leases.succeed, world.claim())
    world.sweep_after(seconds=1)
    assert stored_files(resources.settings) == set()


def test_idempotent_replies_are_kept_for_a_day(world):
    key = {"account_id": world.account_id, "key": "k"}
    world.do(lambda db: db.add(StoredReply(**key, created_at=db.now, request_sha256="", body={})))
    world.sweep_after(hours=23)
    assert world.do(lambda db: db.get(StoredReply, key))
    world.sweep_after(hours=2)
    assert not world.do(lambda db: db.get(StoredReply, key))
