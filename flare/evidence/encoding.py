"""Strict JSON and base64, so that no two readers see different values in the same bytes."""

import base64
import hashlib
import json
import math
from typing import Any

import rfc8785
from pydantic import JsonValue

from flare.evidence.errors import FormatError

MAX_JSON_BYTES = 16 * 2**20
MAX_JSON_DEPTH = 32
MAX_INTEGER = 2**53 - 1

_TOO_DEEP = f"The JSON nests more than {MAX_JSON_DEPTH} levels deep."


def parse_json(data: bytes, *, max_bytes: int = MAX_JSON_BYTES) -> JsonValue:
    """Read UTF-8 JSON. Refuses duplicate keys, and every value that RFC 8785 cannot write."""
    if len(data) > max_bytes:
        raise FormatError(f"The JSON is larger than the limit of {max_bytes} bytes.")
    try:
        value: JsonValue = json.loads(data.decode(), object_pairs_hook=_unique_keys)
        _check_value(value, depth=0)
    except RecursionError as error:
        raise FormatError(_TOO_DEEP) from error
    except ValueError as error:
        raise FormatError(f"This is not UTF-8 JSON: {error}.") from error
    return value


def canonical_json(value: Any) -> bytes:
    """The RFC 8785 form of a JSON value."""
    try:
        return rfc8785.dumps(value)
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise FormatError(f"A value has no canonical JSON form: {error}.") from error


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decode_base64(text: str) -> bytes:
    """Accepts only the one padded, standard spelling of the bytes (RFC 4648, §3.5 and §4)."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError as error:
        raise FormatError("A value is not base64.") from error
    if encode_base64(data) != text:
        raise FormatError("A value is not canonical base64.")
    return data


def sha256_hex(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _unique_keys(pairs: list[tuple[str, JsonValue]]) -> dict[str, JsonValue]:
    members: dict[str, JsonValue] = {}
    for key, value in pairs:
        if key in members:
            raise FormatError(f"The JSON has the duplicate key {key[:80]!r}.")
        members[key] = value
    return members


def _check_value(value: JsonValue, *, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth == MAX_JSON_DEPTH:
            raise FormatError(_TOO_DEEP)
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_value(child, depth=depth + 1)
    elif isinstance(value, str):
        value.encode()  # An escaped lone surrogate parses, but is not Unicode text.
    elif isinstance(value, float) and not math.isfinite(value):
        raise FormatError("The JSON holds NaN or an infinite number.")
    elif isinstance(value, int) and abs(value) > MAX_INTEGER:
        raise FormatError("The JSON holds an integer beyond 2^53 - 1. Write it as a string.")
