"""Fetching RFC 3161 time-stamps, after the entries that they date have been committed."""

from dataclasses import dataclass
from typing import Self

import httpx
from cryptography.x509 import Certificate
from sqlalchemy import select, update

from app.database import Database
from app.log.service import logged_at
from app.log.tables import Stamp
from app.settings import Settings
from core.errors import FlareError
from core.evidence import timestamps
from core.evidence.errors import EvidenceError, TimestampError
from core.evidence.files import read_file

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True, repr=False)
class Authority:
    """Its address may hold a password, so no message quotes it."""

    url: str
    roots: list[Certificate]

    @classmethod
    def configured(cls, settings: Settings) -> Self | None:
        if settings.tsa_url is None and settings.tsa_root is None:
            return None
        if settings.tsa_url is None or settings.tsa_root is None:
            raise FlareError("Set both FLARE_TSA_URL and FLARE_TSA_ROOT, or neither.")
        try:
            return cls(str(settings.tsa_url), timestamps.parse_roots(read_file(settings.tsa_root)))
        except EvidenceError as error:
            raise FlareError(f"FLARE_TSA_ROOT: {error}") from error

    def ask(self, query: bytes) -> bytes:
        """Follows no redirect, and reads no more than a stamp can take."""
        headers = {"Content-Type": timestamps.REQUEST_MEDIA_TYPE, "Accept-Encoding": "identity"}
        reply = b""
        try:
            with httpx.stream(
                "POST",
                self.url,
                content=query,
                headers=headers,
                timeout=_TIMEOUT_SECONDS,
                trust_env=False,
            ) as response:
                if not response.is_success:
                    raise TimestampError(f"The authority answered {response.status_code}.")
                for chunk in response.iter_raw():
                    if len(reply := reply + chunk) > timestamps.MAX_RESPONSE_BYTES:
                        raise TimestampError("The authority's reply is too long for a time-stamp.")
        except httpx.HTTPError as error:
            cause = type(error).__name__
            raise TimestampError(f"The authority did not answer ({cause}).") from error
        return reply


def stamp_next(database: Database, authority: Authority) -> bool:
    """Stamp the oldest entry that is due. False if none is. Raises TimestampError."""
    due = Stamp.time.is_(None)
    with database.reading() as db:
        index = db.scalar(select(Stamp.position).where(due).order_by(Stamp.position).limit(1))
        if index is None:
            return False
        request = timestamps.request_stamp(logged_at(db, index).envelope.to_bytes())
    response = authority.ask(request.body)
    time = timestamps.accept_stamp(request, response, authority.roots)
    with database.writing() as db:
        stamp = update(Stamp).where(Stamp.position == index, due)
        db.execute(stamp.values(time=time, response=response))
    return True
