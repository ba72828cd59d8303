"""`flare compare`: a verdict for each suspect, with no server."""

from pathlib import Path
from typing import Annotated

import typer

from core.envs.profile import resolve_profile
from core.errors import FlareError
from core.fingerprint.results import Method
from core.fingerprint.verdict import decide
from flare.cli.findings import show_finding
from flare.cli.options import Env, Json, ProfileSettings, Seed, pairs, read_policy_file
from flare.cli.terminal import json_line, progress_bar, warn

app = typer.Typer()


@app.command()
def compare(
    owner: Annotated[Path, typer.Argument(help="The owner's policy file.")],
    suspects: Annotated[list[str], typer.Argument(help="The suspects' policy files.")],
    env: Env,
    method: Annotated[
        Method, typer.Option(help="flare is the published method, which is not calibrated.")
    ] = Method.KEYED,
    reference: Annotated[
        list[Path] | None,
        typer.Option(help="An agent to shape the masks, in place of the shipped ones. Repeatable."),
    ] = None,
    control: Annotated[
        list[Path] | None,
        typer.Option(help="An independent agent, in place of the shipped controls. Repeatable."),
    ] = None,
    paper_filter: Annotated[
        bool, typer.Option("--paper-filter", help="With --method flare, filter masks by Eq. 4.")
    ] = False,
    profile: ProfileSettings = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Say whether each suspect is a copy of the owner's policy. Needs no server."""
    from core.device import pick_device
    from core.fingerprint.flare_masks import FlareSettings
    from core.fingerprint.procedure import claim_from_seed, examine
    from core.policies.loading import load_network
    from core.policies.network import Network
    from core.pool.agents import chosen_pool

    if paper_filter and method is not Method.FLARE:
        raise FlareError("--paper-filter belongs to the published method. Add --method flare.")
    resolved, device = resolve_profile(env, pairs(profile)), pick_device()

    def load(path: Path | str) -> Network:
        return load_network(read_policy_file(Path(path)), resolved, name=str(path), device=device)

    network = load(owner)
    # A bad file is refused before any work. None is kept, so that memory stays flat.
    for suspect in suspects:
        load(suspect)
    pool = chosen_pool(
        resolved,
        device,
        references={str(path): load(path) for path in reference or []},
        controls={str(path): load(path) for path in control or []},
    )
    with progress_bar("Fingerprinting") as progress:
        claim = claim_from_seed(
            network,
            pool,
            method=method,
            seed=seed,
            flare_settings=FlareSettings(paper_filter=paper_filter),
            progress=progress,
        )
    if note := claim.fingerprints.summary().note:
        warn(note)
    for suspect in suspects:
        policy = load(suspect)
        digest = policy.graph.digest
        with progress_bar(f"Verifying {Path(suspect).name}") as progress:
            transcript = examine(
                policy, claim, pool, suspect_digest=digest, nonce=seed, progress=progress
            )
        finding = decide(transcript)
        if as_json:
            json_line({"suspect": suspect, **finding.model_dump(mode="json")})
        else:
            show_finding(finding, suspect=suspect)
