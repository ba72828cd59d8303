"""`flare inspect`: what a policy file holds, and how well it plays."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flare.cli.options import Env, Json, ProfileSettings, Seed, pairs, read_policy_file
from flare.cli.terminal import json_line, progress_bar, say, show_fields

if TYPE_CHECKING:
    from core.envs.ability import PlayCheck
    from core.policies.graph import Origin

app = typer.Typer()


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(help="An ONNX or safetensors policy.")],
    env: Env,
    settings: ProfileSettings = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, max=100, help="How many to play, if not the usual number.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Show a policy's format and architecture, and its return beside a random player's."""
    from core.envs.profile import resolve_profile

    profile = resolve_profile(env, pairs(settings))
    data = read_policy_file(file)

    from core.device import pick_device
    from core.envs.ability import EPISODES, check_play
    from core.policies.describe import architecture, parameter_count
    from core.policies.loading import fitted_network, read_policy

    policy = read_policy(data, name=str(file))
    graph = policy.graph
    network = fitted_network(graph, profile, name=str(file), device=pick_device())
    with progress_bar(file.name) as progress:
        play = check_play(
            network, profile, seed=seed, episodes=episodes or EPISODES, progress=progress
        )
    facts = {
        "file": str(file),
        "format": policy.format,
        "architecture": architecture(graph),
        "parameters": parameter_count(graph),
        "digest": graph.digest,
    }
    if as_json:
        json_line(
            facts
            | play.model_dump()
            | {"profile": profile.model_dump(), "origin": graph.origin.model_dump()}
        )
        return
    shown = {name.capitalize(): value for name, value in facts.items()}
    shown |= {"Parameters": f"{facts['parameters']:,}", "Profile": profile}
    show_fields(shown | _play_fields(play) | _origin_fields(graph.origin))
    if not play.can_play:
        say(
            f"\nIt does not clearly beat a random player: that takes over {play.needed_return:.1f}."
            " It may be untrained, expect another profile, or expect observations that are"
            " already scaled. A policy must take them raw, with frames from 0 to 255.",
            "yellow",
        )


def _play_fields(play: "PlayCheck") -> dict[str, object]:
    return {
        "Episodes": play.episodes,
        "Mean return": f"{play.mean_return:+.1f}",
        "Random player": f"{play.random_return:+.1f}",
        "Can play": "yes" if play.can_play else "no",
    }


def _origin_fields(origin: "Origin") -> dict[str, object]:
    claims = {
        "Stated profile": origin.profile,
        "Stated command": origin.command,
        "Stated steps": origin.steps,
        "Stated return": None if origin.mean_return is None else f"{origin.mean_return:+.1f}",
        "Stated parents": ", ".join(origin.parents) or None,
    }
    # A line break inside a claim could pass for a field of ours.
    stated = {name: str(c).replace("\n", "\\n") for name, c in claims.items() if c is not None}
    return {**stated} or {"Stated origin": "none"}
