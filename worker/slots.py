"""How the lanes share one Celery worker's slots."""

import threading
from collections import Counter
from collections.abc import Callable, Collection

from flare.app.lanes import Lane


class LaneSlots:
    """Lanes rotate, and a slower lane leaves a slot for each quicker one that has none.

    So with two slots or more, hours of training never keep a verification waiting.
    """

    def __init__(self, lanes: Collection[Lane], slots: int, run: Callable[[Lane], bool]) -> None:
        """`run` does one job of a lane, and gives False if there was none."""
        self._lanes = [lane for lane in Lane if lane in lanes]
        self._order = list(self._lanes)
        self._slots, self._run = slots, run
        self._running: Counter[Lane] = Counter()
        self._lock = threading.Lock()

    def open_lanes(self) -> list[Lane]:
        """Those in which a job could start now, the most deserving first."""
        with self._lock:
            return sorted(filter(self._is_open, self._order), key=self._running.__getitem__)

    def work(self, lane: Lane) -> bool:
        """Run one job of that lane, if it has one and a slot."""
        with self._lock:
            if not self._is_open(lane):
                return False
            self._running[lane] += 1
            self._order.remove(lane)
            self._order.append(lane)
        try:
            return self._run(lane)
        finally:
            with self._lock:
                self._running[lane] -= 1

    def _is_open(self, lane: Lane) -> bool:
        quicker = self._lanes[: self._lanes.index(lane)]
        reserved = sum(not self._running[other] for other in quicker)
        return self._slots - self._running.total() > min(reserved, self._slots - 1)
