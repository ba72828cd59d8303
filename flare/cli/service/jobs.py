import typer

from flare.cli.options import Json
from flare.cli.service.connection import (
    LOCAL_SERVER,
    ApiKey,
    Columns,
    Server,
    connect,
    follow,
    show_many,
    show_one,
)
from flare.cli.service.views import job_state, show_job

app = typer.Typer(name="jobs", help="List, watch and cancel jobs.")

_COLUMNS: Columns = {
    "Job": lambda job: job["id"],
    "Kind": lambda job: job["kind"],
    "State": job_state,
    "Accepted (UTC)": lambda job: job["created_at"][:16].replace("T", " "),
}


@app.command("list")
def list_jobs(server: Server = LOCAL_SERVER, api_key: ApiKey = None, as_json: Json = False) -> None:
    """List your jobs, newest first."""
    with connect(server, api_key) as client:
        show_many(client.list_jobs(), _COLUMNS, as_json=as_json, empty="No jobs.")


@app.command()
def watch(
    job_id: str, server: Server = LOCAL_SERVER, api_key: ApiKey = None, as_json: Json = False
) -> None:
    """Follow a job to its end. Exits 2 if it fails or is cancelled."""
    with connect(server, api_key) as client:
        show_one(follow(client, job_id, "Job"), show_job, as_json=as_json)


@app.command()
def cancel(
    job_id: str, server: Server = LOCAL_SERVER, api_key: ApiKey = None, as_json: Json = False
) -> None:
    """Stop a queued or running job."""
    with connect(server, api_key) as client:
        show_one(client.cancel_job(job_id), show_job, as_json=as_json)
