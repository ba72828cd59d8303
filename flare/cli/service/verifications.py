import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from flare.cli.options import Json, ProfileSettings, Read
from flare.cli.service.connection import (
    Columns,
    Record,
    Wait,
    connected,
    follow,
    show_many,
    signing,
    upload_bar,
)
from flare.cli.service.views import job_state, show_verification
from flare.cli.task_options import ActionsKind, ObservationsFile, OptionalEnv
from flare.cli.terminal import json_line, progress_bar, warn
from flare.client import ApiError, Client
from flare.errors import FlareError
from flare.formats.reading import parse_choices
from flare.overrides import pairs

app = typer.Typer(name="verifications", help="Read the results of `flare verify`.")

_COLUMNS: Columns = {
    "Verification": lambda row: row["id"],
    "Suspect": lambda row: row["suspect_id"],
    "Verdict": lambda row: row["finding"]["verdict"] if row["finding"] else job_state(row["job"]),
}


@connected
def verify(
    client: Client,
    owner: Annotated[str, typer.Argument(help="A set's id, a policy's id, or your policy's file.")],
    suspect: Annotated[str, typer.Argument(help="A suspect's id, or its file.")],
    env: OptionalEnv = None,
    observations: ObservationsFile = None,
    actions: ActionsKind = None,
    profile: ProfileSettings = None,
    read_owner: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="--read, for the owner's file.")
    ] = None,
    read: Read = None,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Have the server test a suspect. Files are uploaded, and a new policy is registered first."""
    if _is_id(owner) and (env or observations or actions or profile or read_owner):
        raise FlareError(
            f"{owner} is stored with its task. --env, --observations, --actions, --profile and "
            "--read-owner go with a policy's file."
        )
    if _is_id(suspect) and read:
        raise FlareError(f"{suspect} is stored with its reading. --read goes with a file.")
    with upload_bar() as progress:
        if not _is_id(owner):
            owner = client.add_policy(
                owner,
                env=env,
                observations=observations,
                actions=actions,
                profile=pairs(profile),
                read=parse_choices(read_owner or []),
                progress=progress,
            )["id"]
            warn(f"The policy is stored as {owner}. Give that id next time, to keep its date.")
        if not _is_id(suspect):
            policy_id = owner if _is_policy(owner) else client.get_set(owner)["policy_id"]
            choices = parse_choices(read or [])
            suspect = client.add_suspect(
                suspect, policy_id=policy_id, read=choices, progress=progress
            )["id"]
    set_id = signing(client, partial(_set_of, client, owner))["id"] if _is_policy(owner) else owner
    verification = signing(client, lambda: client.create_verification(set_id, suspect))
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


def _is_id(word: str) -> bool:
    return bool(re.fullmatch(r"(set|pol|sus)_\w+", word)) and not Path(word).is_file()


def _is_policy(record_id: str) -> bool:
    return record_id.startswith("pol_")


def _set_of(client: Client, policy_id: str) -> Record:
    with progress_bar("Fingerprinting") as progress:
        return client.ensure_set(policy_id, progress=progress)


def _show(client: Client, verification: Record, *, as_json: bool) -> None:
    if as_json:
        json_line(verification)
    else:
        name = verification["suspect_id"]
        with suppress(ApiError):  # A judge's verification is of a suspect that a party supplied.
            name = client.get_suspect(name)["name"]
        show_verification(verification, suspect=name)
