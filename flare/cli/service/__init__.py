"""The commands that run a server, or talk to one."""

import typer

from flare.cli.service import (
    cases,
    demo,
    jobs,
    keys,
    log,
    operations,
    policies,
    pool,
    registrations,
    reports,
    serve,
    service_keys,
    sets,
    signing_keys,
    suspects,
    verifications,
    webhooks,
    worker,
)

__all__ = ["app"]

_PANEL = "With a server"

app = typer.Typer()
app.command(rich_help_panel=_PANEL)(demo.demo)
app.command(rich_help_panel=_PANEL)(serve.serve)
app.command(rich_help_panel=_PANEL)(verifications.verify)
for _command in (
    worker.worker,
    operations.migrate,
    operations.backup,
    operations.restore,
    operations.recover,
    operations.doctor,
):
    app.command(rich_help_panel="For operators")(_command)
for _group in (
    keys.app,
    policies.app,
    sets.app,
    registrations.app,
    suspects.app,
    verifications.app,
    reports.app,
    cases.app,
    webhooks.app,
    jobs.app,
    pool.app,
    log.app,
    signing_keys.app,
    service_keys.app,
    service_keys.encryption,
):
    app.add_typer(_group, no_args_is_help=True, rich_help_panel=_PANEL)
