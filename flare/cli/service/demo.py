import logging
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from core.envs.profile import resolve_profile
from core.errors import PoolError
from core.evidence.keys import load_public_key
from core.evidence.verifier import verify_bundle
from core.fingerprint.results import Verdict
from core.pool.roster import MIN_CONTROLS, Member, Role, shipped_members
from flare.cli.bundles import save_evidence, show_report
from flare.cli.service.connection import follow
from flare.cli.service.views import show_policy, show_set, show_verification
from flare.cli.terminal import say, warn
from flare.client import Client

_PRUNED_SHARE = 0.3
_SELF_CONTAINED = {"encryption_key_file": None, "tsa_url": None, "tsa_root": None}
"""The demo must not use the key or the authority of a real server on this machine."""


def demo(
    env: Annotated[str, typer.Option(help="Any environment whose pool ships.")] = "Pong",
    out: Annotated[
        Path | None, typer.Option(help="Leave the theft's bundle.json and service.pub here.")
    ] = None,
) -> None:
    """Watch a theft be found and a stranger be cleared, on a real local server."""
    started = time.monotonic()
    owner, stranger = _cast(env)
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
    pruned = _prune(owner.read())
    with _temporary_server() as client:
        _step(f"1. An owner uploads a {owner.profile} agent, and the server watches it play.")
        policy = client.add_policy(owner.read(), env=env, name=owner.name)
        follow(client, policy["job"]["id"], "Play check")
        show_policy(client.get_policy(policy["id"]))

        _step(
            "2. The server fingerprints it, under a secret key. The owner signs the registration."
        )
        fingerprints = client.create_set(policy["id"])
        follow(client, fingerprints["job"]["id"], "Fingerprinting")
        show_set(client.get_set(fingerprints["id"]))

        def judge(name: str, file: bytes) -> tuple[str, Verdict]:
            suspect = client.add_suspect(file, env=env, name=name)
            verification = client.create_verification(fingerprints["id"], suspect["id"])
            follow(client, verification["job"]["id"], "Verification")
            verification = client.get_verification(verification["id"])
            show_verification(verification, suspect=name)
            return verification["id"], Verdict(verification["finding"]["verdict"])

        _step(f"3. A thief copies it and prunes {_PRUNED_SHARE:.0%} of its weights.")
        theft, on_copy = judge(f"{owner.name}, pruned", pruned)

        _step("4. The owner accuses an agent that was trained apart, and did not shape the masks.")
        _, on_stranger = judge(stranger.name, stranger.read())

        _step("5. A third person checks the evidence of the theft, with only the service's key.")
        with tempfile.TemporaryDirectory(prefix="flare-demo-") as scratch:
            files = save_evidence(client, theft, out or Path(scratch))
            report = verify_bundle(files["bundle"].read_bytes(), load_public_key(files["key"]))
        show_report(report)
        if out is not None:
            say(f"To check it again: flare evidence verify {files['bundle']} --key {files['key']}")

    outcome = f"The copy: {on_copy}. The stranger: {on_stranger}."
    if (on_copy, on_stranger) != (Verdict.MATCH, Verdict.NO_MATCH):
        warn(f"\nThe demo failed. {outcome} They should be match and no_match.", "red")
        raise typer.Exit(1)
    if not report.ok:
        warn("\nThe demo failed: its evidence does not hold.", "red")
        raise typer.Exit(1)
    say(f"\n{outcome} This took {time.monotonic() - started:.0f} seconds.", "bold green")


def _step(text: str) -> None:
    say(f"\n{text}", "bold")


def _cast(env: str) -> tuple[Member, Member]:
    """The owner and the stranger. Neither judges itself: a verification leaves both out."""
    profile = resolve_profile(env)
    members = shipped_members(profile)
    controls = [member for member in members if member.role is Role.CONTROL]
    references = [member for member in members if member.role is Role.REFERENCE]
    spare = controls[: max(len(controls) - MIN_CONTROLS, 0)]
    owners = spare[1:] + references
    if not (spare and owners):
        raise PoolError(
            f"The demo needs a shipped control and one other agent, beyond the {MIN_CONTROLS} "
            f"controls that judge them. {profile} ships {len(controls)} controls and "
            f"{len(references)} references."
        )
    return owners[0], spare[0]


def _prune(policy: bytes) -> bytes:
    from worker.children import module_command, module_environment

    command = [*module_command("flare.cli.service.thief"), str(_PRUNED_SHARE)]
    return subprocess.check_output(command, input=policy, env=module_environment())


@contextmanager
def _temporary_server() -> Iterator[Client]:
    """An owner's client, talking HTTP to a server on loopback."""
    from app.accounts.schemas import KeyIn
    from app.accounts.service import create_key
    from app.logs import configure_logs
    from app.settings import load_settings
    from worker.embedded import serving

    configure_logs(level=logging.WARNING)
    with (
        tempfile.TemporaryDirectory(prefix="flare-demo-") as folder,
        serving(load_settings(Path(folder), **_SELF_CONTAINED)) as service,
    ):
        with service.resources.database.writing() as db:
            key = create_key(db, KeyIn(name="Demo owner", role="owner"))
        say(f"A server is running at {service.url}, on a temporary folder.")
        with Client(service.url, str(key.secret), home=Path(folder, "owner")) as client:
            yield client
