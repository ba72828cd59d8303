"""Reading evidence files under a size limit, and writing key files."""

import os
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
        raise EvidenceError(f"Cannot create the key file {path}: {error.strerror}.") from error
