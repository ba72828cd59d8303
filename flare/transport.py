"""HTTP as the algorithms see it. `flare.app.outbound` supplies the real connection."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import urllib3
from tenacity import RetryCallState

from flare.errors import FlareError


class NoReplyError(FlareError):
    """A request got no whole reply. The message completes "The server …"."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = field(default=b"", repr=False)
    retry_after_seconds: float | None = None

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


class HttpConnection(Protocol):
    """Both calls raise NoReplyError."""

    def get(self) -> Reply: ...

    def post(self, body: bytes, *, suffix: str = "") -> Reply:
        """Send JSON to the server's address, with `suffix` added to its path."""


def retry_after_seconds(header: str) -> float | None:
    """RFC 9110 allows seconds or a date. The caller decides how long is too long."""
    with suppress(urllib3.exceptions.InvalidHeader, ValueError):
        return urllib3.Retry(retry_after_max=sys.maxsize).parse_retry_after(header)
    return None


def last_result(state: RetryCallState) -> Any:
    """What the attempt that has just ended returned."""
    return state.outcome and state.outcome.result()
