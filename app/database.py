"""Transactions. Services never commit: the request or the job does, by leaving `writing`."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.orm import Session

Clock = Callable[[], datetime]

_BUSY_SECONDS = 30


def system_clock() -> datetime:
    return datetime.now(UTC)


class Db(Session):
    """One transaction."""

    now: datetime
    queued: list[str]
    """The jobs to announce once it has committed."""


class Database:
    def __init__(self, engine: Engine, *, clock: Clock = system_clock) -> None:
        self.engine = engine
        self._writer = engine.execution_options(writes=True)
        self._clock = clock
        self._listeners: list[Callable[[str], None]] = []

    def on_queued(self, listener: Callable[[str], None]) -> None:
        """Tell `listener` each queued job's id, after the commit. It is a hint: rows decide."""
        self._listeners.append(listener)

    @contextmanager
    def reading(self) -> Iterator[Db]:
        with self._open(self.engine) as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Db]:
        """Commit at the end, or roll back on an exception."""
        with self._open(self._writer) as db:
            yield db
            db.commit()
        for job_id in db.queued:
            for listener in self._listeners:
                listener(job_id)

    def migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "migrations:.")
        with self._writer.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    @contextmanager
    def _open(self, engine: Engine) -> Iterator[Db]:
        with Db(engine, expire_on_commit=False) as db:
            # Wait for the lock first, so that `now` is not stale.
            db.connection()
            db.now, db.queued = self._clock(), []
            yield db


def sqlite_engine(file: Path) -> Engine:
    """Keeps the rollback journal: many SQLite builds in use lack the WAL-reset fix."""
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": _BUSY_SECONDS},
        hide_parameters=True,
        max_overflow=-1,
    )

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _record: object) -> None:
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        # A replaced service key must not linger in a free page.
        connection.execute("PRAGMA secure_delete = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer fails at once if it meets another, whatever the time-out.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine
