"""Finished pieces of an evaluation, kept so that an interrupted one can go on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from core.files import write_atomically


@dataclass(frozen=True)
class Store:
    folder: Path

    def path_of(self, inputs: tuple[object, ...]) -> Path:
        return self.folder / hashlib.sha256(repr(inputs).encode()).hexdigest()

    def remember(self, inputs: tuple[object, ...], make: Callable[[], bytes]) -> bytes:
        """`inputs` must name all that the result depends on."""
        path = self.path_of(inputs)
        if not path.exists():
            write_atomically(path, make())
        return path.read_bytes()
