"""The base of every JSON format in the evidence, and the field types that they share."""

import json
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
)

from flare.evidence.encoding import (
    MAX_INTEGER,
    MAX_JSON_BYTES,
    canonical_json,
    decode_base64,
    encode_base64,
    parse_json,
    sha256_hex,
)
from flare.evidence.errors import FormatError


def _from_base64(value: object) -> object:
    try:
        return decode_base64(value) if isinstance(value, str) else value
    except FormatError as error:
        raise ValueError("must be canonical base64") from error


def _whole_utc_seconds(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC).replace(microsecond=0)
    except OverflowError as error:
        raise ValueError("is out of range") from error


def format_time(time: datetime) -> str:
    """RFC 3339, in UTC and whole seconds."""
    return _whole_utc_seconds(time).isoformat().replace("+00:00", "Z")


_BASE64 = BeforeValidator(_from_base64)
_AS_BASE64 = PlainSerializer(encode_base64, return_type=str)
_BASE64_SCHEMA = WithJsonSchema({"type": "string", "contentEncoding": "base64"})

Bytes = Annotated[bytes, _BASE64, _AS_BASE64, _BASE64_SCHEMA]
Bytes32 = Annotated[bytes, Field(min_length=32, max_length=32), _BASE64, _AS_BASE64, _BASE64_SCHEMA]
Hex32 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Count = Annotated[int, Field(strict=True, ge=0, le=MAX_INTEGER)]
Text = Annotated[str, Field(max_length=2048, pattern=r"^[^\x00-\x1f\x7f-\x9f]+$")]
Time = Annotated[
    AwareDatetime, AfterValidator(_whole_utc_seconds), PlainSerializer(format_time, return_type=str)
]
JsonObject = dict[str, JsonValue]


class Record(BaseModel):
    """A JSON object with fixed fields, each of which has exactly one spelling."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True
    )

    def to_bytes(self) -> bytes:
        """The RFC 8785 form."""
        return canonical_json(self.model_dump())

    def to_file(self) -> bytes:
        return json.dumps(self.model_dump(), indent=2).encode() + b"\n"

    def digest(self) -> str:
        return sha256_hex(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes, *, max_bytes: int = MAX_JSON_BYTES) -> Self:
        return cls.from_json(parse_json(data, max_bytes=max_bytes))

    @classmethod
    def from_json(cls, value: JsonValue) -> Self:
        """Raises FormatError, which names the first field at fault."""
        try:
            record = cls.model_validate(value, by_alias=True, by_name=False)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(str(part) for part in fault["loc"])[:200]
            where = f"{cls.__name__}, field {place!r}" if place else cls.__name__
            raise FormatError(f"{where}: {fault['msg']}.") from error
        # Pydantic fills in defaults and converts types. Either would give a value two spellings.
        if record.to_bytes() != canonical_json(value):
            raise FormatError(f"{cls.__name__}: a field is missing or not in its canonical form.")
        return record
