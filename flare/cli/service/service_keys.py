"""The service's own keys. These commands work on the data folder, and no route does their job."""

from typing import Annotated

import typer

from flare.cli.options import Json
from flare.cli.service.connection import Columns, show_many
from flare.cli.service.folder import Data, existing_settings, opened
from flare.cli.service.views import key_state
from flare.cli.terminal import say

app = typer.Typer(name="service-keys", help="Keep the keys that sign the log.")
encryption = typer.Typer(name="encryption", help="Keep the key that encrypts the stored secrets.")

_COLUMNS: Columns = {"Key id": lambda key: key["key_id"], "State": key_state}


@app.command("list")
def list_service_keys(data: Data, as_json: Json = False) -> None:
    """List the service's keys, newest first."""
    from flare.app.log.service import service_keys

    with opened(data) as resources, resources.database.reading() as db:
        lives = service_keys(db).lives
    keys = [
        {"key_id": key_id, "added": life.added, "replaced": life.replaced, "revoked": life.revoked}
        for key_id, life in reversed(lives.items())
    ]
    show_many(keys, _COLUMNS, as_json=as_json, empty="No keys.")


@app.command("rotate")
def rotate_key(data: Data) -> None:
    """Replace the service's key. The server may keep running, and old evidence still verifies."""
    from flare.app.signing.service import rotate_service_key

    with opened(data) as resources, resources.database.writing() as db:
        key_id = rotate_service_key(db, resources.ring)
    say(f"The service now signs with {key_id}. `flare log key` prints it.")


@app.command("revoke")
def revoke_key(
    key_id: Annotated[str, typer.Argument(help="From `flare service-keys list`.")], data: Data
) -> None:
    """Tell the log's readers that a replaced key must no longer be trusted."""
    from flare.app.signing.service import revoke_service_key

    with opened(data) as resources, resources.database.writing() as db:
        revoke_service_key(db, resources.ring, key_id)
    say(f"Revoked {key_id}.")


@encryption.command("rotate")
def rotate_encryption(data: Data) -> None:
    """Encrypt everything under a new key, and drop the old one. Stop the server first."""
    from flare.app.encryption.service import rotate_ring
    from flare.worker.embedded import sole_server

    settings = existing_settings(data)
    with sole_server(settings), opened(data) as resources:
        count = rotate_ring(resources.database, settings)
    say(f"{count} blobs and the signing key are under the new key in {settings.key_ring_file}.")
    say("Back that file up. Earlier backups of the data still need the old key.")
