"""`flare serve-agent`: letting a policy be tested without handing it over."""

import re
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from core.errors import FlareError
from flare.cli.options import read_policy_file
from flare.cli.terminal import say

app = typer.Typer()


@app.command("serve-agent")
def serve_agent(
    file: Annotated[Path, typer.Argument(help="ONNX, or a file from `flare train`.")],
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
    from core.device import pick_device
    from core.policies.loading import read_policy
    from core.policies.network import Network

    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise FlareError("--name takes up to 64 letters, digits, hyphens and underscores.")
    graph = read_policy(read_policy_file(file), name=str(file)).graph
    network = Network(graph, pick_device())
    api = create_agent_api(network, graph.input_shape, name=name, token=token)
    configure_logs()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(host, port) as listener, answering(api, listener):
        say(f"Serving {file} at {url_of(host, listener)}/v2/models/{name}")
        while True:
            time.sleep(1)
