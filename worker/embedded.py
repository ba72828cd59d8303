"""The whole service in one process: the API and the runner, on one data folder."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import filelock
import uvicorn

from app.api import create_api
from app.resources import Resources, open_resources, prepare_folder
from app.settings import Settings
from core.errors import FlareError
from worker.runner import running_jobs
from worker.sweeper import sweep

LOOPBACK = "127.0.0.1"

_SHUTDOWN_SECONDS = 10


@dataclass(frozen=True)
class Service:
    url: str
    resources: Resources


@contextmanager
def serving(settings: Settings, *, host: str = LOOPBACK, port: int = 0) -> Iterator[Service]:
    """Serve from other threads until the block ends. Port 0 takes any free port."""
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        prepare_folder(settings)
        # The lock comes before the key ring is read, since a rotation holds it too.
        stack.enter_context(sole_server(settings))
        resources = stack.enter_context(open_resources(settings))
        # No other server has this folder, so there is no need to wait for leases to run out.
        sweep(resources, alone=True)
        stack.enter_context(running_jobs(resources))
        stack.enter_context(_answering(resources, listener))
        shown_host = f"[{host}]" if ":" in host else host
        yield Service(f"http://{shown_host}:{listener.getsockname()[1]}", resources)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise FlareError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another with --port or --host."
        ) from error
    # Connections inherit this. Without it, a reply's body waits for the head's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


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


@contextmanager
def _answering(resources: Resources, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        create_api(resources),
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                raise FlareError("The HTTP server did not start. The log says why.")
        yield
    finally:
        server.should_exit = True
        thread.join()
