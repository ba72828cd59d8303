"""`flare train`: an agent from nothing, or from a stored policy."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.errors import FlareError
from core.files import write_atomically
from core.overrides import pairs
from core.rl.settings import Algorithm, Preset
from flare.cli.options import Env, Json, ProfileSettings, Seed
from flare.cli.outputs import check_agent_path
from flare.cli.terminal import json_line, progress_bar, show_fields, warn

if TYPE_CHECKING:
    from core.rl.run import Run
    from core.rl.training import Trained

app = typer.Typer()

_INTERRUPTED = 130
_STEPS_BESIDE_PPO = {Algorithm.A2C: 4, Algorithm.DQN: 2, Algorithm.NOISY_DQN: 2}


@app.command()
def train(
    env: Env,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .safetensors file to write.")],
    algorithm: Annotated[Algorithm, typer.Option(help="How it learns.")] = Algorithm.PPO,
    preset: Annotated[
        Preset, typer.Option(help="Our quick recipe, or a paper's settings for Atari.")
    ] = Preset.RECIPE,
    start: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Fine-tune this policy, at 1/100 of the rate."),
    ] = None,
    seed: Seed = 0,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="The most steps to train for. Default: the game's pool budget."),
    ] = None,
    stop_at: Annotated[
        float | None,
        typer.Option(help="End early at this mean return. Default, without --steps: the pool's."),
    ] = None,
    init_seed: Annotated[
        int | None, typer.Option(min=0, help="The seed of the first weights. Default: --seed.")
    ] = None,
    profile_settings: ProfileSettings = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train an agent. Repeat the command to resume an interrupted run."""
    from core.envs.games import spaces_of
    from core.envs.profile import resolve_profile
    from core.pool.recipes import pool_budget
    from core.rl.run import Run

    profile = resolve_profile(env, pairs(profile_settings))
    spaces_of(profile)
    if stop_at is not None and not math.isfinite(stop_at):
        raise FlareError(f"--stop-at must be a finite return, but is {stop_at}.")
    if steps is None:
        steps, usual_stop = pool_budget(profile)
        steps *= _STEPS_BESIDE_PPO.get(algorithm, 1)
        stop_at = usual_stop if stop_at is None else stop_at
    run = Run(
        profile,
        seed,
        steps,
        stop_at,
        init_seed,
        pairs(settings),
        algorithm,
        preset,
        str(start) if start else None,
    )
    run.settings()
    if start and start.resolve() == out.resolve():
        raise FlareError(f"--out names {start} itself, which would be lost. Choose another name.")
    checkpoint, curve = _files_beside(out)

    trained = _train(run, checkpoint)

    from core.policies.native import write_native
    from core.rl.curve import draw_curve

    write_atomically(out, write_native(trained.graph))
    write_atomically(curve, draw_curve(trained.curve, run, final_return=trained.mean_return))
    reached = None if stop_at is None else trained.mean_return >= stop_at
    if reached:
        checkpoint.unlink()
    elif stop_at is not None:
        warn(f"The return is still below {stop_at:g}. Repeat with more --steps to go on.", "yellow")
    record = {
        "file": str(out),
        "env": str(profile),
        "steps": trained.graph.origin.steps,
        "mean_return": round(trained.mean_return, 2),
        "digest": trained.graph.digest,
        "curve": str(curve),
        "checkpoint": None if reached else str(checkpoint),
        "command": run.command(),
    }
    if as_json:
        json_line({**record, "reached": reached})
    else:
        show_fields({k.replace("_", " "): v for k, v in record.items() if v is not None})


def _files_beside(out: Path) -> tuple[Path, Path]:
    """The checkpoint and the curve."""
    check_agent_path(out)
    beside = out.with_suffix(".checkpoint"), out.with_suffix(".png")
    for path in beside:
        if path.is_dir():
            raise FlareError(f"Cannot write {path}, beside the agent: it is a folder.")
    return beside


def _train(run: "Run", checkpoint: Path) -> "Trained":
    from core.device import pick_device
    from core.rl import training
    from flare.cli.policy_files import open_policy

    device = pick_device()
    start = open_policy(Path(run.start_file), run.profile).graph if run.start_file else None
    if checkpoint.exists():
        warn(f"Resuming from {checkpoint}.")
    try:
        with progress_bar(f"Training {run.profile}") as progress:
            return training.train(
                run, device=device, start=start, checkpoint=checkpoint, progress=progress
            )
    except KeyboardInterrupt:
        saved = f" Repeat the command to resume from {checkpoint}." if checkpoint.exists() else ""
        warn(f"Interrupted.{saved}")
        raise typer.Exit(_INTERRUPTED) from None
