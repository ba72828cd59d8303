"""The commands that run a server, or talk to one."""

import typer

from flare.cli.service import demo, jobs, keys, policies, pool, serve, sets, suspects, verifications

__all__ = ["app"]

_PANEL = "With a server"

app = typer.Typer()
app.command(rich_help_panel=_PANEL)(demo.demo)
app.command(rich_help_panel=_PANEL)(serve.serve)
app.command(rich_help_panel=_PANEL)(verifications.verify)
for _group in keys, policies, sets, suspects, verifications, jobs, pool:
    app.add_typer(_group.app, no_args_is_help=True, rich_help_panel=_PANEL)
