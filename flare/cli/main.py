"""The entry point. Commands import torch when they run, so that `--help` is quick."""

import sys

import typer

from flare.cli import (
    attack,
    bench,
    compare,
    convert,
    evaluate,
    evidence,
    experiment,
    fingerprint,
    inspect,
    robustness,
    serve_agent,
    service,
    train,
)
from flare.cli.terminal import warn
from flare.core.memory import keep_freed_memory
from flare.errors import FlareError

app = typer.Typer(
    help="Settle whether a suspect reinforcement-learning agent is a copy of a registered policy.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks can show local variables, and those hold keys and masks.
    pretty_exceptions_enable=False,
)
for _commands in (
    compare,
    inspect,
    convert,
    fingerprint,
    train,
    attack,
    robustness,
    evaluate,
    experiment,
    bench,
    serve_agent,
    service,
):
    app.add_typer(_commands.app)
app.add_typer(evidence.app, no_args_is_help=True)


def main() -> None:
    keep_freed_memory()
    try:
        app()
    except (FlareError, OSError) as error:
        warn(f"Error: {error}", "red")
        sys.exit(2)
