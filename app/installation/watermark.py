"""The time of the last irreversible change, kept outside the database.

Such a change is a log entry, a revocation, an erasure, or a move of the service to another
installation. A database that lacks it was rolled back, or left behind.
"""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import filelock
from sqlalchemy import select
from sqlalchemy.orm import Session

from flare.app.errors import DamagedError
from flare.app.installation.tables import Installation
from flare.app.logs import get_logger
from flare.app.settings import Settings
from flare.errors import FlareError
from flare.files import write_atomically

TICK = timedelta(microseconds=1)
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)

_log = get_logger("recovery")


def installation_of(db: Session) -> Installation:
    return db.scalars(select(Installation)).one()


def damaged(file: Path) -> FlareError:
    return FlareError(f"{file} is damaged. Delete it, and it is written anew.")


@dataclass(frozen=True)
class Watermark:
    settings: Settings
    installation_id: str

    @property
    def _file(self) -> Path:
        return self.settings.watermark_folder / self.installation_id

    def read(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self._file.read_text().partition("\n")[0])
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise damaged(self._file) from error

    def moved_to(self) -> str:
        """Where the service went, if the last change was a move. For a watermark that exists."""
        return self._file.read_text().partition("\n")[2]

    def is_ahead_of(self, installation: Installation) -> bool:
        return (self.read() or installation.changed_at) > installation.changed_at

    def require_reached(self, installation: Installation) -> None:
        if not self.is_ahead_of(installation):
            return
        command = shlex.join(["flare", "recover", "--data", str(self.settings.data)])
        if moved_to := self.moved_to():
            raise DamagedError(
                f"This service was moved to {moved_to}, and must not sign in two places. Its "
                f"operator must use that one or, to give it up and go on here, run `{command}`."
            )
        raise DamagedError(
            "The database went back in time: it lacks what the service did up to "
            f"{self.read():%F %T} UTC. Its operator must use the newer database or, to go on with "
            f"this one, run `{command}`."
        )

    def advance(self, db: Session, now: datetime) -> datetime:
        """Note an irreversible change in its transaction. `record` the result after the commit."""
        installation = installation_of(db)
        self.require_reached(installation)
        installation.changed_at = max(now, installation.changed_at + TICK)
        return installation.changed_at

    def record(self, time: datetime, *, moved_to: str = "") -> None:
        """A full disk must not fail a request that has committed. The next change catches up."""
        file = self._file
        try:
            with filelock.FileLock(file.with_suffix(".lock"), mode=0o600):
                if (known := self.read()) is None or known < time:
                    content = f"{time.isoformat()}\n{moved_to}".encode(errors="replace")
                    write_atomically(file, content, secret=True)
        except OSError as error:
            _log.error("watermark not written", cause=error.strerror)


def latest(watermarks: Iterable[Watermark]) -> datetime:
    return max((watermark.read() or EARLIEST for watermark in watermarks), default=EARLIEST)
