"""What surrounds every request: a limit on its body, its log line, and the last-resort problem."""

import re
import secrets
import time
from http import HTTPMethod
from itertools import accumulate

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from structlog.contextvars import bound_contextvars

from flare.app.http.problems import Problem
from flare.app.logs import get_logger, trace
from flare.app.metrics import REQUEST_SECONDS

_LIMIT = "flare.max_body_bytes"
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"?|([][{}])', re.DOTALL)

_log = get_logger("http")


def allow_body(scope: Scope, max_bytes: int) -> None:
    """Raise one request's limit. Call it after authentication, before reading the body."""
    scope[_LIMIT] = max_bytes


class BodyLimit:
    """FastAPI reads a JSON body before it authenticates, so every body starts with a low limit."""

    def __init__(self, app: ASGIApp, *, max_bytes: int, max_depth: int | None = None) -> None:
        self._app, self._max_bytes, self._max_depth = app, max_bytes, max_depth

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        declared, received, json = int(headers.get("content-length", 0)), 0, bytearray()
        is_json = "json" in headers.get("content-type", "json").lower()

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
            if is_json and self._max_depth and _LIMIT not in scope:
                json.extend(message.get("body", b""))
                if not message.get("more_body") and _depth(json) > self._max_depth:
                    raise HTTPException(413, f"The body nests over the limit of {self._max_depth}.")
            return message

        await self._app(scope, limited, send)


def _depth(json: bytearray) -> int:
    """Found without parsing, which recurses."""
    brackets = b"".join(_STRING_OR_BRACKET.findall(json))
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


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
            with bound_contextvars(request_id=request_id):
                await self._app(scope, receive, marked)
        except Exception as error:
            _log.error("request crashed", request_id=request_id, trace=trace(error))
            if status is None:
                problem = Problem.plain(500, f"The service failed. Its log says why: {request_id}.")
                await problem.response()(scope, receive, marked)
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        route, seconds = getattr(scope.get("route"), "path", None), time.monotonic() - started
        REQUEST_SECONDS.labels(method, route or "", status).observe(seconds)
        _log.info(
            "request",
            request_id=request_id,
            method=method,
            route=route,
            status=status,
            seconds=round(seconds, 3),
        )
