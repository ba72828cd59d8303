import shlex
from pathlib import Path
from typing import Annotated

import typer

from flare.cli.options import Json, Overwrite
from flare.cli.outputs import check_output, show_robustness, write_output
from flare.cli.service.connection import (
    LOCAL_SERVER,
    ApiKey,
    Columns,
    Server,
    Wait,
    connect,
    connected,
    follow,
    show_many,
)
from flare.cli.service.views import job_state
from flare.cli.terminal import json_line, say, warn
from flare.client import Client

app = typer.Typer(name="reports", help="Have the service attack your policy, as a thief would.")

_Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the plot as a PNG.")]
_COLUMNS: Columns = {
    "Report": lambda report: report["id"],
    "Policy": lambda report: report["policy_id"],
    "Size": lambda report: report["size"],
    "State": lambda report: job_state(report["job"]),
}


@app.command()
def create(
    policy_id: str,
    quick: Annotated[bool, typer.Option("--quick", help="Only the cheap attacks.")] = False,
    plot: _Plot = None,
    overwrite: Overwrite = False,
    wait: Wait = True,
    server: Server = LOCAL_SERVER,
    api_key: ApiKey = None,
    as_json: Json = False,
) -> None:
    """Ask for a robustness report on one of your policies."""
    if plot:
        check_output(plot, overwrite=overwrite)
    with connect(server, api_key) as client:
        report = client.create_report(policy_id, size="quick" if quick else "standard")
        if wait:
            follow(client, report["job"]["id"], "Robustness")
        _show(client, report["id"], plot, overwrite=overwrite, as_json=as_json)


@app.command()
def show(
    report_id: str,
    plot: _Plot = None,
    overwrite: Overwrite = False,
    server: Server = LOCAL_SERVER,
    api_key: ApiKey = None,
    as_json: Json = False,
) -> None:
    """Show what each attack cost the thief, and its verdict."""
    if plot:
        check_output(plot, overwrite=overwrite)
    with connect(server, api_key) as client:
        _show(client, report_id, plot, overwrite=overwrite, as_json=as_json)


@app.command("list")
@connected
def list_reports(client: Client, as_json: Json = False) -> None:
    """List your reports, newest first."""
    show_many(client.list_reports(), _COLUMNS, as_json=as_json, empty="No reports.")


def _show(
    client: Client, report_id: str, plot: Path | None, *, overwrite: bool, as_json: bool
) -> None:
    report = client.get_report(report_id)
    if as_json:
        json_line(report)
    elif report["outcomes"] is None:
        say(f"{report_id}: {job_state(report['job'])}")
    else:
        show_robustness(report["outcomes"], report["conclusion"] or "", as_json=False)
    if plot and report["outcomes"] is None:
        command = shlex.join(["flare", "reports", "show", report_id, "--plot", str(plot)])
        warn(f"There is no plot yet. Later, run `{command}`.")
    elif plot:
        write_output(plot, client.get_report_plot(report_id), overwrite=overwrite)
