"""What the commands that talk to a server share."""

import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from flare.cli.terminal import json_line, progress_bar, say, show_table, warn
from flare.client import Client
from flare.errors import FlareError
from flare.progress import Progress, silent

Record = dict[str, Any]
Columns = Mapping[str, Callable[[Record], object]]

DEFAULT_PORT = 8000
LOCAL_SERVER = f"http://127.0.0.1:{DEFAULT_PORT}"

Server = Annotated[str, typer.Option(envvar="FLARE_SERVER", help="The server's address.")]
ApiKey = Annotated[
    str | None,
    typer.Option(envvar="FLARE_API_KEY", help="Prefer the variable: other users can see options."),
]
Wait = Annotated[bool, typer.Option(help="Follow the job to its end.")]
File = Annotated[Path, typer.Argument(help="A policy, as its training run saved it.")]
Name = Annotated[str | None, typer.Option(help="What to call it. The file's name by default.")]


def connect(server: str, api_key: str | None) -> Client:
    if not api_key:
        raise FlareError(
            "No API key. Set FLARE_API_KEY, or give --api-key. The server's operator makes one "
            "with `flare keys create --data DIR --role ROLE --name NAME`."
        )
    return Client(server, api_key.strip())


def upload_bar() -> AbstractContextManager[Progress]:
    """Only on a terminal: an upload is too quick to be worth lines in a log."""
    return progress_bar("Upload") if sys.stderr.isatty() else nullcontext(silent)


def follow(client: Client, job_id: str, title: str) -> Record:
    """Wait for a job, under a progress bar."""
    try:
        with progress_bar(title) as progress:
            return client.wait(job_id, progress=progress)
    except KeyboardInterrupt:
        warn(f"The job goes on. To stop it, run `flare jobs cancel {job_id}`.")
        raise


def show_one(record: Record, show: Callable[[Record], None], *, as_json: bool) -> None:
    (json_line if as_json else show)(record)


def show_many(records: Iterable[Record], columns: Columns, *, as_json: bool, empty: str) -> None:
    if as_json:
        for record in records:
            json_line(record)
    elif rows := [[cell(record) for cell in columns.values()] for record in records]:
        show_table(list(columns), rows)
    else:
        say(empty)
