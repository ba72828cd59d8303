import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from flare.cli.service.connection import DEFAULT_PORT
from flare.cli.service.folder import key_advice, warn_of_copy
from flare.cli.terminal import say


def serve(
    data: Annotated[
        Path, typer.Option(envvar="FLARE_DATA", help="The folder for the database and blobs.")
    ] = Path("flare-data"),
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, put a proxy with TLS in front.")
    ] = "127.0.0.1",
) -> None:
    """Run the API and its jobs, until interrupted."""
    from flare.app.logs import configure_logs
    from flare.app.settings import load_settings
    from flare.worker.embedded import serving

    configure_logs()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(load_settings(data), host=host, port=port) as service:
        say(f"Serving {data} at {service.url}")
        warn_of_copy(service.resources)
        if advice := key_advice(service.resources):
            say(advice)
        while True:
            time.sleep(1)
