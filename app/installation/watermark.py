"""The time of the last irreversible change, kept outside the database.

Such a change is a log entry, a revocation or an erasure. A database that lacks it was rolled back.
"""

import shlex
from dataclasses import dataclass
from datetime import datetime, timedelta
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

_TICK = timedelta(microseconds=1)

_log = get_logger("recovery")


def installation_of(db: Session) -> Installation:
    return db.scalars(select(Installation)).one()


@dataclass(frozen=True)
class Watermark:
    settings: Settings
    installation_id: str

    @property
    def _file(self) -> Path:
        return self.settings.watermark_folder / self.installation_id

    def read(self) -> datetime | None:
        file = self._file
        try:
            return datetime.fromisoformat(file.read_text().strip())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise FlareError(f"{file} is damaged. Delete it, and it is written anew.") from error

    def is_ahead_of(self, installation: Installation) -> bool:
        return (self.read() or installation.changed_at) > installation.changed_at

    def require_reached(self, installation: Installation) -> None:
        if self.is_ahead_of(installation):
            command = shlex.join(["flare", "recover", "--data", str(self.settings.data)])
            raise DamagedError(
                f"The database went back in time: it ends at {installation.changed_at:%F %T} UTC, "
                f"but the service ran until {self.read():%F %T} UTC. Its operator must put the "
                f"newer database back or, if that is lost, run `{command}`."
            )

    def advance(self, db: Session, now: datetime) -> datetime:
        """Note an irreversible change in its transaction. `record` the result after the commit."""
        installation = installation_of(db)
        self.require_reached(installation)
        installation.changed_at = max(now, installation.changed_at + _TICK)
        return installation.changed_at

    def record(self, time: datetime) -> None:
        """A full disk must not fail a request that has committed. The next change catches up."""
        file = self._file
        try:
            with filelock.FileLock(file.with_suffix(".lock"), mode=0o600):
                if (known := self.read()) is None or known < time:
                    write_atomically(file, time.isoformat().encode(), secret=True)
        except OSError as error:
            _log.error("watermark not written", cause=error.strerror)
