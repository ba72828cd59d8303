"""Bodies whose exact bytes matter. FastAPI's own parser would take duplicate keys."""

from typing import Annotated, Any

from fastapi import Depends, Request, Response

from flare.evidence.envelope import Envelope


class ExactJson(Response):
    """JSON that is already bytes."""

    media_type = "application/json"


def json_body(description: str) -> dict[str, Any]:
    """For a route's `openapi_extra`, since FastAPI does not see a body that is read raw."""
    content = {"application/json": {"schema": {"type": "object"}}}
    return {"requestBody": {"required": True, "description": description, "content": content}}


async def _envelope(request: Request) -> Envelope:
    return Envelope.from_bytes(await request.body())


Signed = Annotated[Envelope, Depends(_envelope)]
ENVELOPE_BODY = json_body("A DSSE envelope: `payload`, `payloadType` and `signatures`.")
