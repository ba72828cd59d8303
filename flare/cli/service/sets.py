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
from flare.cli.service.views import job_state, show_registration, show_set
from flare.client import Client
from flare.formats.results import Method

app = typer.Typer(name="sets", help="Make and list fingerprint sets.")

_COLUMNS: Columns = {
    "Fingerprint set": lambda row: row["id"],
    "Policy": lambda row: row["policy_id"],
    "Method": lambda row: row["method"],
    "Job": lambda row: job_state(row["job"]),
}


@app.command()
@connected
def create(
    client: Client,
    policy_id: str,
    method: Annotated[
        Method, typer.Option(help="`flare` is the published method, and is not calibrated.")
    ] = Method.KEYED,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Have the server fingerprint one of your policies, and sign the registration."""
    fingerprints = client.create_set(policy_id, method=method)
    if wait:
        follow(client, fingerprints["job"]["id"], "Fingerprinting")
        fingerprints = client.get_set(fingerprints["id"])
    show_one(fingerprints, show_set, as_json=as_json)


@app.command()
@connected
def register(client: Client, set_id: str, as_json: Json = False) -> None:
    """Sign for a set that was made with --no-wait, and keep its receipt."""
    registration = signing(client, lambda: client.register_set(set_id))
    show_one(registration, show_registration, as_json=as_json)


@app.command()
@connected
def renew(client: Client, set_id: str, wait: Wait = True, as_json: Json = False) -> None:
    """Make a new set from the same secret key. It inherits the registration and its date."""
    fingerprints = client.renew_set(set_id)
    if wait:
        follow(client, fingerprints["job"]["id"], "Fingerprinting")
        fingerprints = client.get_set(fingerprints["id"])
    show_one(fingerprints, show_set, as_json=as_json)


@app.command("list")
@connected
def list_sets(client: Client, as_json: Json = False) -> None:
    """List your fingerprint sets, newest first."""
    empty = "No fingerprint sets. Run `flare sets create POLICY_ID`."
    show_many(client.list_sets(), _COLUMNS, as_json=as_json, empty=empty)


@app.command()
@connected
def show(client: Client, set_id: str, as_json: Json = False) -> None:
    """Show one set's summary. Its masks stay on the server."""
    show_one(client.get_set(set_id), show_set, as_json=as_json)
