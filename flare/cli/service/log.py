import sys
from pathlib import Path
from typing import Annotated

import typer

from flare.cli.options import Json
from flare.cli.service.connection import LOCAL_SERVER, Server
from flare.cli.terminal import json_line, say
from flare.client import AuditError, Client
from flare.client.types import LostRegistration
from flare.evidence.keys import parse_public_key, public_pem

app = typer.Typer(name="log", help="Read the public log. Needs no API key.")


@app.command()
def audit(
    state: Annotated[
        Path | None,
        typer.Option(help="The file that remembers the last audit. In FLARE_HOME by default."),
    ] = None,
    key: Annotated[
        Path | None, typer.Option(help="A public key that the service must have had.")
    ] = None,
    accept_restore: Annotated[
        bool,
        typer.Option(
            "--accept-restore",
            help="Go on from a log that a restore cut. The earlier audit and receipts are kept.",
        ),
    ] = False,
    server: Server = LOCAL_SERVER,
    as_json: Json = False,
) -> None:
    """Check the log against the last audit and your receipts. Exits 1 if it was changed."""
    try:
        with Client(server) as client:
            found = client.audit_log(state=state, key=key, accept_restore=accept_restore)
    except AuditError as error:
        if as_json:
            restored = {"restores": error.restores, "lost": error.lost}
            json_line({"ok": False, "cause": str(error), "state": str(error.state), **restored})
        else:
            say(f"The audit fails. {error}", "bold red")
            if error.state.exists():
                say(f"Keep {error.state}: it holds what the service signed before.")
            _show_lost(error.lost)
            if error.restores:
                say(
                    "Ask the operator whether that restore took place. If it did, run this audit "
                    "again with --accept-restore, which keeps your earlier files as evidence."
                )
        raise typer.Exit(1) from error
    if as_json:
        json_line({"ok": True, **found})
        return
    say(f"The log of {found['service']} holds, with {found['size']} entries.", "bold green")
    if found["set_aside"]:
        say("The restore is accepted. These files prove what the service signed before it:")
        for file in found["set_aside"]:
            say(f"  {file}")
        _show_lost(found["lost"])
    elif found["previous_size"] is None:
        say("This is the first audit. The next will show whether these entries change.")
    else:
        say(f"The {found['previous_size']} entries of the last audit are unchanged.")
    say(f"Kept receipts that it bears out: {found['receipts']}.")
    say(f"The audit is in {found['state']}")


def _show_lost(registrations: list[LostRegistration]) -> None:
    for lost in registrations:
        command = (
            "sets create POLICY_ID" if lost["made_by"] == "service" else "registrations add KIT"
        )
        say(
            f"Lost: your registration of {lost['time']}, for the policy with SHA-256 "
            f"{lost['policy_sha256']}. Make it again with `flare {command}`."
        )


@app.command("key")
def show_key(server: Server = LOCAL_SERVER) -> None:
    """Print the service's current public key, in PEM."""
    with Client(server) as client:
        key = parse_public_key(client.get_log()["public_key"].encode())
    sys.stdout.write(public_pem(key).decode())
