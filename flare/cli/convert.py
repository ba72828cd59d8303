"""`flare convert`: a policy as one file that says everything about itself."""

from pathlib import Path
from typing import Annotated

import typer

from core.errors import FlareError
from core.files import write_atomically
from core.overrides import pairs
from flare.cli.options import Env, Json, PolicyPath, ProfileSettings, Read
from flare.cli.terminal import json_line, show_fields, warn

app = typer.Typer()


@app.command()
def convert(
    file: PolicyPath,
    out: Annotated[Path, typer.Argument(help="Its suffix, .safetensors or .onnx, is its format.")],
    env: Env,
    read: Read = None,
    settings: ProfileSettings = None,
    as_json: Json = False,
) -> None:
    """Write a policy as safetensors or ONNX, with its scaling and statistics inside."""
    from core.envs.profile import resolve_profile

    kind = out.suffix.lower().removeprefix(".")
    if kind not in ("safetensors", "onnx"):
        raise FlareError(f"{out} must end in .safetensors or .onnx, which chooses its format.")
    if out.exists() and file.exists() and out.samefile(file):
        raise FlareError(f"{out} is the file to convert. Choose another name.")
    profile = resolve_profile(env, pairs(settings))

    from core.policies.native import write_native
    from core.policies.onnx_writer import write_onnx
    from flare.cli.policy_files import open_settled

    loaded = open_settled(file, profile, read)
    graph, reading = loaded.network.graph, loaded.reading
    if reading.caution:
        warn(f"{file}: {reading.caution}", "yellow")
    if kind == "onnx" and (graph.sigmas or graph.origin.wrappers):
        warn("ONNX keeps the mean network alone, without its noise or its wrappers.", "yellow")
    write_atomically(out, write_onnx(graph) if kind == "onnx" else write_native(graph))
    facts = {"file": str(out), "format": kind, "digest": graph.digest}
    if as_json:
        json_line(facts | {"reading": reading.model_dump()})
    else:
        show_fields({name.capitalize(): value for name, value in facts.items()} | reading.fields())
