"""A line to one outside server, as the algorithms see it. `flare.app.outbound` supplies the real one."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Protocol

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
        """Send JSON to the line's address, with `suffix` added to its path."""


def retry_after_seconds(header: str) -> float | None:
    """RFC 9110 allows seconds or a date."""
    if (value := header.strip()).isascii() and value.isdigit():
        return float(value)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return None
