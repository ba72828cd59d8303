"""How fingerprint and query sets are stored: safetensors, with a JSON header among the tensors."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from flare.errors import FingerprintError

Header = TypeVar("Header", bound=BaseModel)
Arrays = dict[str, NDArray[Any]]


def pack(header: BaseModel, arrays: Arrays) -> bytes:
    text = np.frombuffer(header.model_dump_json().encode(), dtype=np.uint8)
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return safetensors.numpy.save({"header": text, **contiguous})


def unpack(data: bytes, header: type[Header]) -> tuple[Header, Arrays]:
    arrays = safetensors.numpy.load(data)
    return header.model_validate_json(arrays.pop("header").tobytes()), arrays


@contextmanager
def reading(what: str) -> Iterator[None]:
    """The cause is dropped, since a validation error quotes its input, and that is secret."""
    try:
        yield
    except (safetensors.SafetensorError, zlib.error, KeyError, TypeError, ValueError):
        raise FingerprintError(
            f"This is not {what}, or it is damaged, or a later version wrote it."
        ) from None
