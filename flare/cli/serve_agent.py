"""`flare serve-agent`: letting a policy be tested without handing it over."""

import re
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from core.envs.profile import Profile, resolve_profile
from core.errors import FlareError
from core.overrides import pairs
from core.policies.beside import read_with_companions
from core.policies.policy import Mode, Policy
from flare.cli.options import (
    PlayMode,
    PolicyPath,
    ProfileSettings,
    Read,
    Seed,
)
from flare.cli.terminal import say

app = typer.Typer()


@app.command("serve-agent")
def serve_agent(
    file: PolicyPath,
    env: Annotated[
        str | None, typer.Option(help="Needed for a checkpoint, and for a file with wrappers.")
    ] = None,
    read: Read = None,
    settings: ProfileSettings = None,
    mode: PlayMode = Mode.MEAN,
    seed: Seed = 0,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8080,
    host: Annotated[
        str, typer.Option(help="Beyond loopback, set a token and put a proxy with TLS in front.")
    ] = "127.0.0.1",
    name: Annotated[str, typer.Option(help="The model's name in its address.")] = "agent",
    token: Annotated[
        str | None,
        typer.Option(envvar="FLARE_AGENT_TOKEN", help="Callers must send it as a bearer token."),
    ] = None,
) -> None:
    """Serve a policy by the Open Inference Protocol. It gives actions, and never weights."""
    from app.agent_api import create_agent_api
    from app.logs import configure_logs
    from app.serving import answering, listen, url_of

    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise FlareError("--name takes up to 64 letters, digits, hyphens and underscores.")
    if env is None and (read or settings):
        raise FlareError("--read and --profile need --env.")
    profile = None if env is None else resolve_profile(env, pairs(settings))
    policy, shape = _deployed(file, profile, read, mode=mode, seed=seed)
    api = create_agent_api(policy, shape, name=name, token=token)
    configure_logs()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(host, port) as listener, answering(api, listener):
        say(f"Serving {file} at {url_of(host, listener)}/v2/models/{name}")
        while True:
            time.sleep(1)


def _deployed(
    file: Path, profile: Profile | None, read: list[str] | None, *, mode: Mode, seed: int
) -> tuple[Policy, tuple[int, ...]]:
    """With the shape of its observations."""
    from core.device import pick_device
    from core.policies.loading import read_policy
    from core.policies.network import Network
    from core.policies.noisy import in_mode
    from core.seeds import stream
    from flare.cli.policy_files import as_deployed, open_settled

    if profile is None:
        graph = read_policy(read_with_companions(file), name=str(file))
        if not graph.origin.wrappers:
            network = Network(graph, pick_device(), name=str(file))
            return in_mode(network, mode, stream(seed, "sampled mode")), graph.input_shape
        if (stated := graph.origin.profile) is None:
            raise FlareError(f"{file} has wrappers, which need its environment. Add --env.")
        profile = resolve_profile(stated.env, stated.changed_settings())
    network = open_settled(file, profile, read).network
    return as_deployed(network, profile, mode=mode, seed=seed), network.graph.input_shape
