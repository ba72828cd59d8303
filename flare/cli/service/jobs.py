import typer

from flare.cli.options import Json
from flare.cli.service.connection import Columns, connected, follow, show_many, show_one
from flare.cli.service.views import job_state, show_job
from flare.client import Client

app = typer.Typer(name="jobs", help="List, watch and cancel jobs.")

_COLUMNS: Columns = {
    "Job": lambda job: job["id"],
    "Kind": lambda job: job["kind"],
    "State": job_state,
    "Accepted (UTC)": lambda job: job["created_at"][:16].replace("T", " "),
}


@app.command("list")
@connected
def list_jobs(client: Client, as_json: Json = False) -> None:
    """List your jobs, newest first."""
    show_many(client.list_jobs(), _COLUMNS, as_json=as_json, empty="No jobs.")


@app.command()
@connected
def watch(client: Client, job_id: str, as_json: Json = False) -> None:
    """Follow a job to its end. Exits 2 if it fails or is cancelled."""
    show_one(follow(client, job_id, "Job"), show_job, as_json=as_json)


@app.command()
@connected
def cancel(client: Client, job_id: str, as_json: Json = False) -> None:
    """Stop a queued or running job."""
    show_one(client.cancel_job(job_id), show_job, as_json=as_json)
