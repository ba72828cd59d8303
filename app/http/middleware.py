"""What surrounds every request: a limit on its body, its log line, and the last-resort problem."""

import secrets
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.http.problems import Problem
from app.logs import get_logger, trace

_LIMIT = "flare.max_body_bytes"

_log = get_logger("http")


def allow_body(scope: Scope, max_bytes: int) -> None:
    """Raise one request's limit. Call it after authentication, before reading the body."""
    scope[_LIMIT] = max_bytes


class BodyLimit:
    """FastAPI reads a JSON body before it authenticates, so every body starts with a low limit."""

    def __init__(self, app: ASGIApp, *, max_bytes: int) -> None:
        self._app, self._max_bytes = app, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        declared = int(Headers(scope=scope).get("content-length", 0))
        received = 0

        def check(size_bytes: int) -> None:
            limit = scope.get(_LIMIT, self._max_bytes)
            if size_bytes > limit:
                raise HTTPException(413, f"The body is over the limit of {limit:,} bytes.")

        async def limited() -> Message:
            nonlocal received
            check(declared)
            message = await receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        await self._app(scope, limited, send)


class RequestLog:
    """Logs the route's template. The path, the query and the headers may hold anything."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request_id, started, status = secrets.token_hex(8), time.monotonic(), None

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers["X-Request-Id"] = request_id
                headers["X-Content-Type-Options"] = "nosniff"
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        try:
            await self._app(scope, receive, marked)
        except Exception as error:
            _log.error("request crashed", request_id=request_id, trace=trace(error))
            if status is None:
                problem = Problem.plain(500, f"The service failed. Its log says why: {request_id}.")
                await problem.response()(scope, receive, marked)
        _log.info(
            "request",
            request_id=request_id,
            method=scope["method"],
            route=getattr(scope.get("route"), "path", None),
            status=status,
            seconds=round(time.monotonic() - started, 3),
        )
