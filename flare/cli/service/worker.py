from contextlib import ExitStack
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from flare.cli.service.folder import DEFAULT_DATA, Data
from flare.cli.terminal import say
from flare.errors import FlareError


class _Queue(StrEnum):
    GPU = "gpu"
    CPU = "cpu"
    IO = "io"


def worker(
    queue: Annotated[
        list[_Queue] | None, typer.Option(help="A queue to serve. Repeat it; all by default.")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, max=64, help="Jobs at once.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve /healthz, /readyz and /metrics.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address for --port.")] = "127.0.0.1",
    data: Data = DEFAULT_DATA,
) -> None:
    """Run jobs from Celery's queues on Redis, until interrupted."""
    from importlib.util import find_spec

    from flare.app.health import require_blobs
    from flare.app.logs import configure_logs
    from flare.app.monitoring import create_monitor
    from flare.app.serving import answering, listen, url_of
    from flare.app.settings import load_settings
    from flare.app.startup import open_resources
    from flare.worker.broker import Queue, is_reachable
    from flare.worker.consumer import Worker

    settings = load_settings(data)
    if settings.redis_url is None:
        raise FlareError(
            "A worker needs FLARE_REDIS_URL and FLARE_DATABASE_URL. Without them, `flare serve` "
            "runs the jobs itself."
        )
    if find_spec("torch") is None:
        raise FlareError("A worker needs torch, which this installation lacks.")
    configure_logs()
    queues = [each for each in Queue if not queue or each.value in queue]
    with ExitStack() as stack:
        resources = stack.enter_context(open_resources(settings))
        require_blobs(resources)
        running = Worker(resources, queues, slots=concurrency)
        line = f"Working on {', '.join(queues)}, {running.slots} at once"
        if port is not None:
            listener = stack.enter_context(listen(host, port))
            monitor = create_monitor(resources, partial(is_reachable, settings.redis_url))
            stack.enter_context(answering(monitor, listener))
            line += f", watched at {url_of(host, listener)}"
        running.run(on_ready=lambda: say(line))
