"""Getting replies from a server that may be slow, busy or down, without pressing it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from flare.errors import RemoteError
from flare.transport import NoReplyError, Reply

_BUSY = (429, 503)
_BUSY_TRIES = 8
_LONGEST_WAIT_SECONDS = 120


@dataclass(frozen=True)
class Timer:
    now: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep


class RequestPacer:
    """One request at a time. Raises RemoteError where asking again would not help."""

    def __init__(
        self, *, requests_per_second: float | None, max_seconds: float, timer: Timer
    ) -> None:
        self._gap = 1 / requests_per_second if requests_per_second else 0.0
        self._timer, self._max_seconds = timer, max_seconds
        self._next_at = timer.now()
        self._ends_at = self._next_at + max_seconds

    def hold_off(self, seconds: float) -> None:
        self._next_at = max(self._next_at, self._timer.now() + seconds)

    def call(self, request: Callable[[], Reply]) -> Reply:
        """Waits out a busy server. Raises NoReplyError if the request itself does."""
        for tried in range(_BUSY_TRIES):
            reply = self._paced(request)
            if reply.status not in _BUSY:
                return _usable(reply)
            wait = reply.retry_after_seconds
            if wait is not None and wait > _LONGEST_WAIT_SECONDS:
                raise RemoteError(
                    f"The agent's server answered {reply.status}, and asked for a pause of over "
                    f"{_LONGEST_WAIT_SECONDS} seconds. Verify again later."
                )
            self.hold_off(2**tried / 4 if wait is None else wait)
        raise RemoteError(
            f"The agent's server answered {reply.status} {_BUSY_TRIES} times in a row. It is "
            "down or limits requests. Verify again later, or lower `requests_per_second`."
        )

    def _paced(self, request: Callable[[], Reply]) -> Reply:
        if max(self._next_at, self._timer.now()) > self._ends_at:
            raise RemoteError(
                f"The agent is too slow: it had not answered everything after "
                f"{self._max_seconds:,.0f} seconds. A larger `max_batch` may help."
            )
        self._timer.sleep(max(self._next_at - self._timer.now(), 0))
        self._next_at = self._timer.now() + self._gap
        return request()


def require_success(reply: Reply) -> Reply:
    if not reply.is_success:
        raise NoReplyError(f"answered with status {reply.status}")
    return reply


def _usable(reply: Reply) -> Reply:
    if reply.status in (401, 403):
        raise RemoteError(f"The agent's server answered {reply.status}. Check the credentials.")
    if reply.status in (404, 405):
        raise RemoteError(
            f"The agent's server answered {reply.status}. Check the address and the protocol."
        )
    if 300 <= reply.status < 400:
        raise RemoteError(
            "The agent's server answered with a redirect, which is never followed. Give the "
            "final address."
        )
    return reply
