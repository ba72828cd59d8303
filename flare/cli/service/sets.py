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
from flare.cli.service.views import job_state, show_registration, show_set
from flare.formats.results import Method

app = typer.Typer(name="sets", help="Make and list fingerprint sets.")

_COLUMNS: Columns = {
    "Fingerprint set": lambda row: row["id"],
    "Policy": lambda row: row["policy_id"],
    "Method": lambda row: row["method"],
    "Job": lambda row: job_state(row["job"]),
}


@app.command()
def create(
    policy_id: str,
    method: Annotated[
        Method, typer.Option(help="`flare` is the published method, and is not calibrated.")
    ] = Method.KEYED,
    wait: Wait = True,
    server: Server = LOCAL_SERVER,
    api_key: ApiKey = None,
    as_json: Json = False,
) -> None:
    """Have the server fingerprint one of your policies, and sign the registration."""
    with connect(server, api_key) as client:
        fingerprints = client.create_set(policy_id, method=method)
        if wait:
            follow(client, fingerprints["job"]["id"], "Fingerprinting")
            fingerprints = client.get_set(fingerprints["id"])
    show_one(fingerprints, show_set, as_json=as_json)


@app.command()
def register(
    set_id: str, server: Server = LOCAL_SERVER, api_key: ApiKey = None, as_json: Json = False
) -> None:
    """Sign for a set that was made with --no-wait, and keep its receipt."""
    with connect(server, api_key) as client:
        registration = signing(client, lambda: client.register_set(set_id))
    show_one(registration, show_registration, as_json=as_json)


@app.command()
def renew(
    set_id: str,
    wait: Wait = True,
    server: Server = LOCAL_SERVER,
    api_key: ApiKey = None,
    as_json: Json = False,
) -> None:
    """Make a new set from the same secret key. It inherits the registration and its date."""
    with connect(server, api_key) as client:
        fingerprints = client.renew_set(set_id)
        if wait:
            follow(client, fingerprints["job"]["id"], "Fingerprinting")
            fingerprints = client.get_set(fingerprints["id"])
    show_one(fingerprints, show_set, as_json=as_json)


@app.command("list")
def list_sets(server: Server = LOCAL_SERVER, api_key: ApiKey = None, as_json: Json = False) -> None:
    """List your fingerprint sets, newest first."""
    with connect(server, api_key) as client:
        empty = "No fingerprint sets. Run `flare sets create POLICY_ID`."
        show_many(client.list_sets(), _COLUMNS, as_json=as_json, empty=empty)


@app.command()
def show(
    set_id: str, server: Server = LOCAL_SERVER, api_key: ApiKey = None, as_json: Json = False
) -> None:
    """Show one set's summary. Its masks stay on the server."""
    with connect(server, api_key) as client:
        show_one(client.get_set(set_id), show_set, as_json=as_json)
