"""Connecting a job to its remote suspect."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from flare.app.blobs import Blobs
from flare.app.outbound.connections import open_outbound
from flare.app.settings import Settings
from flare.app.suspects.schemas import Credentials
from flare.core.envs.games import spaces_of
from flare.core.policies.remote.agent import RemoteAgent
from flare.core.policies.remote.journal import Journal
from flare.core.policies.remote.pacing import RequestPacer, Timer
from flare.formats.profile import Profile
from flare.worker.messages import StoredEndpoint


@contextmanager
def remote_agent(
    suspect: StoredEndpoint, profile: Profile, settings: Settings, blobs: Blobs, *, job_id: str
) -> Iterator[RemoteAgent]:
    """It begins with the answers that the job's earlier attempts got."""
    endpoint, headers = suspect.endpoint, {}
    if suspect.credentials_sha256:
        headers = Credentials.model_validate_json(blobs.read(suspect.credentials_sha256)).headers
    journal = Journal(blobs.read_notes(job_id), partial(blobs.write_notes, job_id=job_id))
    pacer = RequestPacer(
        requests_per_second=endpoint.requests_per_second,
        max_seconds=settings.remote_job_seconds,
        timer=Timer(),
    )
    with open_outbound(settings).open(endpoint.url, headers) as connection:
        yield RemoteAgent(endpoint, spaces_of(profile), connection, pacer, journal)
