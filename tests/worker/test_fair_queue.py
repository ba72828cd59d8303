import pytest

from flare.app.jobs import leases
from flare.app.jobs.fair_queue import next_queued
from flare.app.jobs.service import stop, submit
from flare.app.jobs.tables import Job, JobKind
from flare.app.lanes import Lane
from flare.worker.broker import QUEUES, Queue
from flare.worker.slots import LaneSlots
from tests.app.harness import make_key


class JobQueue:
    def __init__(self, resources):
        self.database = resources.database
        self.accounts = {name: make_key(resources).account.id for name in "abc"}

    def add(self, name, count=1, **options):
        with self.database.writing() as db:
            for _ in range(count):
                job = submit(db, JobKind.VERIFICATION, account_id=self.accounts[name], **options)
        return job.id

    def start(self, count=1, lane=Lane.WORK):
        """Whose jobs start, in order."""
        names, order = {account: name for name, account in self.accounts.items()}, ""
        with self.database.writing() as db:
            while len(order) < count and (job_id := next_queued(db, lane)):
                assert leases.claim(db, job_id, lease_seconds=30)
                order += names[db.get(Job, job_id).account_id]
        return order


@pytest.fixture
def queue(resources):
    return JobQueue(resources)


def test_one_owners_many_jobs_do_not_starve_anothers_one(queue):
    queue.add("a", 200)
    assert queue.start(10) == "a" * 10
    queue.add("b")
    queue.add("c", 3)
    assert queue.start(9) == "abcacacaa"


def test_steady_newcomer_does_not_starve_a_backlog(queue):
    queue.add("a", 5)
    order = ""
    for _ in range(3):
        queue.add("b")
        order += queue.start(2)
    assert order == "ababab"


def test_job_waits_for_the_one_before_it_and_is_announced_when_that_ends(queue):
    first, heard = queue.add("a"), []
    queue.add("b", lane=Lane.REMOTE, after_id=first)
    queue.database.on_queued(heard.append)
    assert queue.start(lane=Lane.REMOTE) == ""
    with queue.database.writing() as db:
        stop(db, first)
    assert (heard, queue.start(lane=Lane.REMOTE)) == ([Lane.REMOTE], "b")


def test_one_owners_slow_endpoints_leave_slots_for_others(queue):
    queue.add("a", 5, lane=Lane.REMOTE)
    assert queue.start(4, Lane.REMOTE) == "aa"
    queue.add("b", lane=Lane.REMOTE)
    assert queue.start(4, Lane.REMOTE) == "b"


def test_every_lane_has_a_queue_and_no_remote_suspect_gets_a_gpu():
    assert set(QUEUES) == set(Lane)
    assert QUEUES[Lane.REMOTE] is Queue.IO


@pytest.mark.parametrize(("slots", "trainings"), [(1, 1), (2, 1), (4, 3)])
def test_training_leaves_a_slot_for_verdicts(slots, trainings):
    open_lanes = []

    def train_and_try_another(lane):
        open_lanes.append(lane_slots.open_lanes())
        lane_slots.work(lane)
        return True

    lane_slots = LaneSlots([Lane.WORK, Lane.TRAINING], slots, train_and_try_another)
    lane_slots.work(Lane.TRAINING)
    assert (len(open_lanes), open_lanes[-1]) == (trainings, [Lane.WORK] if slots > 1 else [])


def test_lanes_alternate_in_a_single_slot():
    ran = []
    lane_slots = LaneSlots([Lane.WORK, Lane.CHECKS], 1, ran.append)
    for _ in range(4):
        lane_slots.work(lane_slots.open_lanes()[0])
    assert ran == [Lane.WORK, Lane.CHECKS] * 2
