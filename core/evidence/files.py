"""Reading evidence files under a size limit, and writing key files."""

import os
import secrets
import tempfile
from pathlib import Path

from core.evidence.encoding import MAX_JSON_BYTES
from core.evidence.errors import EvidenceError


def read_file(path: Path, *, max_bytes: int = MAX_JSON_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise EvidenceError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > max_bytes:
        raise EvidenceError(f"{path} is larger than the limit of {max_bytes} bytes.")
    return data


def create_secret_file(path: Path, data: bytes) -> None:
    """The file appears whole, with mode 0600. Of two racing writers, one gets an error."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            os.link(file.name, path)
    except OSError as error:
        raise EvidenceError(f"Cannot create {path}: {error.strerror}.") from error


def replace_secret_file(path: Path, data: bytes) -> None:
    """A crash leaves the old file or the new one. A link's target is replaced, not the link."""
    target = path.resolve()
    fresh = target.with_name(f".{target.name}.{secrets.token_hex(8)}")
    create_secret_file(fresh, data)
    try:
        fresh.replace(target)
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        fresh.unlink(missing_ok=True)
        raise EvidenceError(f"Cannot replace {path}: {error.strerror}.") from error
