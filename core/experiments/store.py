"""Finished pieces of a study, kept so that an interrupted one can go on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import flare
from flare.files import write_atomically

_PACKAGE = Path(flare.__file__).parent
_SOURCES = (
    "*.py",
    "formats/*.py",
    *(f"{p}/**/*.{s}" for p in ("core", "rules") for s in ("py", "json")),
)


@dataclass(frozen=True)
class Store:
    folder: Path

    def path_of(self, inputs: tuple[object, ...]) -> Path:
        return self.folder / hashlib.sha256(repr((_code_digest(), inputs)).encode()).hexdigest()

    def remember(self, inputs: tuple[object, ...], make: Callable[[], bytes]) -> bytes:
        """`inputs` must name all that the result depends on, besides the code."""
        path = self.path_of(inputs)
        if not path.exists():
            write_atomically(path, make())
        return path.read_bytes()


@cache
def _code_digest() -> str:
    """A piece that other code made must not pass for a result of this code."""
    files = sorted(file for pattern in _SOURCES for file in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
