from pathlib import Path
from typing import Annotated

import typer

from flare.cli.options import Json
from flare.cli.service.connection import (
    LOCAL_SERVER,
    ApiKey,
    Columns,
    Server,
    Wait,
    connect,
    follow,
    show_many,
    show_one,
    signing,
)
from flare.cli.service.views import show_registration, show_set

app = typer.Typer(name="registrations", help="Register and reveal sets that you made yourself.")

_Kit = Annotated[Path, typer.Argument(help="The file from `flare fingerprint`.")]
_COLUMNS: Columns = {
    "Registration": lambda row: row["id"],
    "Logged": lambda row: row["created_at"],
    "Policy's SHA-256": lambda row: row["statement"]["policy"]["file"][:16],
    "Set made by": lambda row: row["statement"]["made_by"],
}


@app.command()
def add(
    kit: _Kit, server: Server = LOCAL_SERVER, api_key: ApiKey = None, as_json: Json = False
) -> None:
    """Sign and register a commitment. The policy and the set stay on this machine."""
    with connect(server, api_key) as client:
        registration = signing(client, lambda: client.register_kit(kit))
    show_one(registration, show_registration, as_json=as_json)


@app.command()
def reveal(
    registration_id: str,
    kit: _Kit,
    policy_id: Annotated[str, typer.Argument(help="From `flare policies add`.")],
    wait: Wait = True,
    server: Server = LOCAL_SERVER,
    api_key: ApiKey = None,
    as_json: Json = False,
) -> None:
    """In a dispute, have the server check the set and the policy. Gives a set to verify with."""
    with connect(server, api_key) as client:
        fingerprints = client.reveal(registration_id, kit, policy_id)
        if wait:
            follow(client, fingerprints["job"]["id"], "Inspection")
            fingerprints = client.get_set(fingerprints["id"])
    show_one(fingerprints, show_set, as_json=as_json)


@app.command("list")
def list_registrations(
    server: Server = LOCAL_SERVER, api_key: ApiKey = None, as_json: Json = False
) -> None:
    """List your registrations, newest first."""
    with connect(server, api_key) as client:
        empty = "No registrations. Run `flare sets create` or `flare registrations add`."
        show_many(client.list_registrations(), _COLUMNS, as_json=as_json, empty=empty)


@app.command()
def show(
    registration_id: str,
    server: Server = LOCAL_SERVER,
    api_key: ApiKey = None,
    as_json: Json = False,
) -> None:
    """Show one registration, and its time-stamp."""
    with connect(server, api_key) as client:
        show_one(client.get_registration(registration_id), show_registration, as_json=as_json)
