from contextlib import suppress

import typer

from flare.cli.options import Json
from flare.cli.service.connection import (
    Columns,
    Record,
    Wait,
    connected,
    follow,
    show_many,
    signing,
)
from flare.cli.service.views import job_state, show_verification
from flare.cli.terminal import json_line
from flare.client import ApiError, Client

app = typer.Typer(name="verifications", help="Read the results of `flare verify`.")

_COLUMNS: Columns = {
    "Verification": lambda row: row["id"],
    "Suspect": lambda row: row["suspect_id"],
    "Verdict": lambda row: row["finding"]["verdict"] if row["finding"] else job_state(row["job"]),
}


@connected
def verify(
    client: Client, set_id: str, suspect_id: str, wait: Wait = True, as_json: Json = False
) -> None:
    """Have the server test a suspect against a fingerprint set."""
    verification = signing(client, lambda: client.create_verification(set_id, suspect_id))
    if wait:
        follow(client, verification["job"]["id"], "Verification")
        verification = client.get_verification(verification["id"])
    _show(client, verification, as_json=as_json)


@app.command("list")
@connected
def list_verifications(client: Client, as_json: Json = False) -> None:
    """List your verifications, newest first."""
    empty = "No verifications. Run `flare verify SET_ID SUSPECT_ID`."
    show_many(client.list_verifications(), _COLUMNS, as_json=as_json, empty=empty)


@app.command()
@connected
def show(client: Client, verification_id: str, as_json: Json = False) -> None:
    """Show a verdict with its reason, its scores and each mask's agreement."""
    _show(client, client.get_verification(verification_id), as_json=as_json)


def _show(client: Client, verification: Record, *, as_json: bool) -> None:
    if as_json:
        json_line(verification)
    else:
        name = verification["suspect_id"]
        with suppress(ApiError):  # A judge's verification is of a suspect that a party supplied.
            name = client.get_suspect(name)["name"]
        show_verification(verification, suspect=name)
