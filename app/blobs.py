"""Weights, masks, mask keys and transcripts: every secret that the service stores.

A blob is first staged in the name of a job. The transaction that records it then keeps it, under
its SHA-256. Whatever stays staged is discarded, so refused work leaves nothing behind.
"""

import hashlib
import io
import secrets
from contextlib import suppress
from datetime import datetime
from typing import IO

import obstore
from obstore.store import LocalStore, ObjectStore
from pydantic import BaseModel, ConfigDict

from app.settings import Settings

_STAGING = "staging"
_CHUNK_BYTES = 2**20


class Staged(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: str
    sha256: str
    size_bytes: int


class Blobs:
    def __init__(self, store: ObjectStore) -> None:
        self._store = store

    def stage(self, content: bytes | IO[bytes], *, job_id: str) -> Staged:
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        digest = hashlib.sha256()
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
        size_bytes = file.tell()
        file.seek(0)
        path = _staging_path(job_id)
        obstore.put(self._store, path, file, max_concurrency=2)
        return Staged(path=path, sha256=digest.hexdigest(), size_bytes=size_bytes)

    def hand_over(self, staged: Staged, *, job_id: str) -> Staged:
        """Stage the same content for another job."""
        path = _staging_path(job_id)
        obstore.copy(self._store, staged.path, path)
        return staged.model_copy(update={"path": path})

    def keep(self, staged: Staged) -> str:
        """Return the SHA-256 to read it by. Copies, so that a failed commit can be retried."""
        obstore.copy(self._store, staged.path, _kept_path(staged.sha256))
        return staged.sha256

    def read(self, blob: str | Staged) -> bytes:
        """Take a kept blob's SHA-256, or a staged blob. Raise OSError if it has changed."""
        path, sha256 = (
            (_kept_path(blob), blob) if isinstance(blob, str) else (blob.path, blob.sha256)
        )
        content = obstore.get(self._store, path).bytes().to_bytes()
        if hashlib.sha256(content).hexdigest() != sha256:
            raise OSError(f"The blob {sha256} does not have its digest.")
        return content

    def discard(self, job_id: str) -> None:
        """Delete all that is staged for a job."""
        for path, holder, _ in self._staged():
            if holder == job_id:
                with suppress(FileNotFoundError):
                    obstore.delete(self._store, path)

    def staging_jobs(self, *, before: datetime) -> set[str]:
        """The jobs that staged something before that time, and have not discarded it."""
        return {holder for _, holder, staged_at in self._staged() if staged_at < before}

    def _staged(self) -> list[tuple[str, str, datetime]]:
        return [
            (entry["path"], entry["path"].split("/")[1].split(".")[0], entry["last_modified"])
            for entry in obstore.list(self._store, _STAGING).collect()
        ]


def open_blobs(settings: Settings) -> Blobs:
    return Blobs(LocalStore(settings.blob_folder))


def _kept_path(sha256: str) -> str:
    return f"sha256/{sha256[:2]}/{sha256}"


def _staging_path(job_id: str) -> str:
    return f"{_STAGING}/{job_id}.{secrets.token_hex(8)}"
