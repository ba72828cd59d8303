"""One request: its retries, and its errors."""

import re
import secrets
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import httpx

from core.errors import FlareError
from core.progress import Progress, silent
from flare.client._errors import ApiError, UnreachableError

Json = dict[str, Any]

_PAUSES_SECONDS = (0.2, 0.8)
_TIMEOUT = httpx.Timeout(180, connect=10)
_CHUNK_BYTES = 2**18
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Transport:
    def __init__(self, server: str, api_key: str | None) -> None:
        if api_key is not None and not re.fullmatch(r"[!-~]+", api_key):
            raise FlareError("The API key is empty, or holds a character that no key has.")
        url = _parse(server)
        self.server = str(url).rstrip("/")
        self._http = httpx.Client(
            base_url=url,
            headers={} if api_key is None else {"Authorization": f"Bearer {api_key}"},
            timeout=_TIMEOUT,
            # A proxy from the environment would see the key, and could not reach our loopback.
            trust_env=url.host not in _LOOPBACK,
        )

    def close(self) -> None:
        self._http.close()

    def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Json | None = None,
        file: Path | bytes | None = None,
        progress: Progress = silent,
    ) -> Json:
        response = self._request(method, path, query, body, file, progress)
        if response.status_code == httpx.codes.NO_CONTENT:
            return {}
        if _media_type(response) != "application/json":
            raise self._foreign(response)
        reply: Json = response.json()
        return reply

    def fetch(self, path: str, *, query: Mapping[str, Any] | None = None) -> bytes:
        """A reply's exact bytes."""
        return self._request("GET", path, query, None, None, silent).content

    def pages(self, path: str, query: Mapping[str, Any] | None = None) -> Iterator[Json]:
        cursor = None
        while True:
            page = self.send("GET", path, query={**(query or {}), "cursor": cursor})
            yield from page["items"]
            if (cursor := page["next_cursor"]) is None:
                return

    def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None,
        body: Json | None,
        file: Path | bytes | None,
        progress: Progress,
    ) -> httpx.Response:
        """Retries a broken connection. The idempotency key makes that safe for a POST."""
        headers = {"Idempotency-Key": secrets.token_hex(16)} if method == "POST" else {}
        pauses = iter(_PAUSES_SECONDS)
        while True:
            try:
                with ExitStack() as stack:
                    content = None
                    if file is not None:
                        source = stack.enter_context(_open(file))
                        content = _chunks(source, progress)
                        headers["Content-Type"] = "application/octet-stream"
                    response = self._http.request(
                        method,
                        f"/v1{path}",
                        params=_present(query or {}),
                        json=None if body is None else _present(body),
                        content=content,
                        headers=headers,
                    )
                return self._accepted(response)
            except httpx.TransportError as error:
                if (pause := next(pauses, None)) is None:
                    raise UnreachableError(
                        f"No answer from {self._http.base_url} ({error}). "
                        "Is `flare serve` running there?"
                    ) from error
                time.sleep(pause)

    def _accepted(self, response: httpx.Response) -> httpx.Response:
        if _media_type(response) == "application/problem+json":
            raise ApiError(response.json())
        if not response.is_success:
            raise self._foreign(response)
        return response

    def _foreign(self, response: httpx.Response) -> UnreachableError:
        return UnreachableError(
            f"{self._http.base_url} answered with status {response.status_code}, and not as "
            "a flare-notary server does."
        )


def segment(object_id: str) -> str:
    """Anything else could lead the request to another route."""
    if not re.fullmatch(r"[\w-]{1,64}", object_id, re.ASCII):
        raise FlareError(f"{object_id[:80]!r} is not an id.")
    return object_id


def _media_type(response: httpx.Response) -> str:
    return str(response.headers.get("Content-Type", "")).partition(";")[0]


def _parse(server: str) -> httpx.URL:
    refusal = FlareError(f"{server!r} is not a server's address, such as http://127.0.0.1:8000.")
    try:
        url = httpx.URL(server)
    except httpx.InvalidURL as error:
        raise refusal from error
    if url.scheme not in ("http", "https") or not url.host:
        raise refusal
    return url


def _present(values: Mapping[str, Any]) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _open(file: Path | bytes) -> IO[bytes]:
    if isinstance(file, bytes):
        return BytesIO(file)
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise FlareError(f"{file} is not a regular file.")
        return file.open("rb")
    except OSError as error:
        raise FlareError(f"Cannot read {file}: {error.strerror}.") from error


def _chunks(source: IO[bytes], progress: Progress) -> Iterator[bytes]:
    size_bytes = source.seek(0, 2)
    source.seek(0)
    while chunk := source.read(_CHUNK_BYTES):
        yield chunk
        progress(source.tell() / max(size_bytes, 1), "sending")
