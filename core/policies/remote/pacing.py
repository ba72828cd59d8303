"""Getting replies from a server that may be slow, busy or down, without pressing it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import tenacity

from flare.errors import RemoteError
from flare.transport import NoReplyError, Reply, last_result

_BUSY = (429, 503)
_BUSY_TRIES = 8
_LONGEST_WAIT_SECONDS = 120
_BACKOFF = tenacity.wait_exponential(0.25)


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

    def retrying(self, tries: int, *errors: type[Exception]) -> tenacity.Retrying:
        """Each failure holds off the next request for longer. The last failure is raised."""
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(errors),
            stop=tenacity.stop_after_attempt(tries),
            after=lambda state: self._hold_off(_BACKOFF(state)),
            reraise=True,
        )

    def call(self, request: Callable[[], Reply]) -> Reply:
        """Waits out a busy server. Raises NoReplyError if the request itself does."""
        while_busy = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda reply: reply.status in _BUSY),
            stop=tenacity.stop_after_attempt(_BUSY_TRIES),
            after=lambda state: self._hold_off(_pause_seconds(state)),
            retry_error_callback=last_result,
        )
        return _usable(while_busy(self._paced, request))

    def _hold_off(self, seconds: float) -> None:
        self._next_at = max(self._next_at, self._timer.now() + seconds)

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


def _pause_seconds(state: tenacity.RetryCallState) -> float:
    reply: Reply = last_result(state)
    if reply.retry_after_seconds is None:
        return _BACKOFF(state)
    if reply.retry_after_seconds > _LONGEST_WAIT_SECONDS:
        raise RemoteError(
            f"The agent's server answered {reply.status}, and asked for a pause of over "
            f"{_LONGEST_WAIT_SECONDS} seconds. Verify again later."
        )
    return reply.retry_after_seconds


def _usable(reply: Reply) -> Reply:
    if reply.status in _BUSY:
        raise RemoteError(
            f"The agent's server answered {reply.status} {_BUSY_TRIES} times in a row. It is "
            "down or limits requests. Verify again later, or lower `requests_per_second`."
        )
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
