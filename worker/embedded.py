"""The whole service in one process: the API and the runner, on one data folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import filelock

from app.api import create_api
from app.resources import Resources, open_resources, prepare_folder
from app.serving import answering, listen, url_of
from app.settings import Settings
from core.errors import FlareError
from worker.runner import running_jobs
from worker.sweeper import sweep

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Service:
    url: str
    resources: Resources


@contextmanager
def serving(settings: Settings, *, host: str = LOOPBACK, port: int = 0) -> Iterator[Service]:
    """Serve from other threads until the block ends. Port 0 takes any free port."""
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        prepare_folder(settings)
        # The lock comes before the key ring is read, since a rotation holds it too.
        stack.enter_context(sole_server(settings))
        resources = stack.enter_context(open_resources(settings))
        # No other server has this folder, so there is no need to wait for leases to run out.
        sweep(resources, alone=True)
        stack.enter_context(running_jobs(resources))
        stack.enter_context(answering(create_api(resources), listener))
        yield Service(url_of(host, listener), resources)


@contextmanager
def sole_server(settings: Settings) -> Iterator[None]:
    """Keep every other server off the data folder."""
    lock = filelock.FileLock(settings.data / "server.lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise FlareError(f"Another server is using {settings.data}. Stop it first.") from error
    try:
        yield
    finally:
        lock.release()
