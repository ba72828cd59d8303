"""Independent random streams from one seed."""

import hashlib

import numpy as np


def stream(seed: int | bytes, purpose: str) -> np.random.Generator:
    """The generator for one phase of the work. Phases never disturb each other's draws."""
    material = seed if isinstance(seed, bytes) else str(seed).encode()
    digest = hashlib.sha256(material + b"/" + purpose.encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def draw_seed(rng: np.random.Generator) -> int:
    """A seed that both the emulator and torch accept."""
    return int(rng.integers(2**31 - 1))
