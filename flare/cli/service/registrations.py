from pathlib import Path
from typing import Annotated

import typer

from flare.cli.options import Json
from flare.cli.service.connection import (
    Columns,
    Wait,
    connected,
    follow,
    show_many,
    show_one,
    signing,
)
from flare.cli.service.views import show_registration, show_set
from flare.client import Client

app = typer.Typer(name="registrations", help="Register and reveal sets that you made yourself.")

_Kit = Annotated[Path, typer.Argument(help="The file from `flare fingerprint`.")]
_COLUMNS: Columns = {
    "Registration": lambda row: row["id"],
    "Logged": lambda row: row["created_at"],
    "Policy's SHA-256": lambda row: row["statement"]["policy"]["file"][:16],
    "Set made by": lambda row: row["statement"]["made_by"],
}


@app.command()
@connected
def add(client: Client, kit: _Kit, as_json: Json = False) -> None:
    """Sign and register a commitment. The policy and the set stay on this machine."""
    registration = signing(client, lambda: client.register_kit(kit))
    show_one(registration, show_registration, as_json=as_json)


@app.command()
@connected
def reveal(
    client: Client,
    registration_id: str,
    kit: _Kit,
    policy_id: Annotated[str, typer.Argument(help="From `flare policies add`.")],
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """In a dispute, have the server check the set and the policy. Gives a set to verify with."""
    fingerprints = client.reveal(registration_id, kit, policy_id)
    if wait:
        follow(client, fingerprints["job"]["id"], "Inspection")
        fingerprints = client.get_set(fingerprints["id"])
    show_one(fingerprints, show_set, as_json=as_json)


@app.command("list")
@connected
def list_registrations(client: Client, as_json: Json = False) -> None:
    """List your registrations, newest first."""
    empty = "No registrations. Run `flare sets create` or `flare registrations add`."
    show_many(client.list_registrations(), _COLUMNS, as_json=as_json, empty=empty)


@app.command()
@connected
def show(client: Client, registration_id: str, as_json: Json = False) -> None:
    """Show one registration, and its time-stamp."""
    show_one(client.get_registration(registration_id), show_registration, as_json=as_json)
