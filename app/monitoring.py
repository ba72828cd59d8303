"""The routes that orchestrators and Prometheus poll. They need no key."""

from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from flare.app.errors import UnavailableError
from flare.app.health import storage_state
from flare.app.http.problems import PROBLEM_RESPONSES, handle_problems
from flare.app.metrics import exposition
from flare.app.resources import Resources

QueueCheck = Callable[[], bool]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness(BaseModel):
    status: Literal["ok", "degraded"] = Field(
        description="`degraded` while Redis is down: jobs are accepted, and run later."
    )


def monitoring_routes(resources: Resources, has_queue: QueueCheck) -> APIRouter:
    router = APIRouter(tags=["health"], responses=PROBLEM_RESPONSES)

    @router.get("/healthz")
    async def get_health() -> Health:
        """Whether the process is up."""
        return Health()

    @router.get("/readyz")
    def get_readiness() -> Readiness:
        """503 unless the database answers, and the blob store and the disk take a write."""
        if down := [part for part, works in storage_state(resources).items() if not works]:
            raise UnavailableError(f"Not ready: {', '.join(down)}.")
        return Readiness(status="ok" if has_queue() else "degraded")

    @router.get("/metrics", response_class=PlainTextResponse)
    def get_metrics() -> Response:
        """Counts and times, in Prometheus's text format."""
        return Response(exposition(resources.database), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def create_monitor(resources: Resources, has_queue: QueueCheck) -> FastAPI:
    """For a worker, which has no other routes."""
    monitor = FastAPI(openapi_url=None)
    handle_problems(monitor)
    monitor.include_router(monitoring_routes(resources, has_queue))
    return monitor
