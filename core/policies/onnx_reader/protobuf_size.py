"""Measures a protobuf message before the parser allocates anything for it."""

from typing import Any

from flare.formats.policy_limits import MAX_FIELDS, MAX_WEIGHTS
from flare.formats.refusal import damaged, over_limit

_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5


def check_field_count(data: bytes, descriptor: Any) -> None:
    """Refuse a message of the described type that is cut short, or would swell when parsed."""
    messages, fields, integer_bytes = [(descriptor, 0, len(data))], 0, 0
    while messages:
        descriptor, at, end = messages.pop()
        while at < end:
            fields += 1
            if fields > MAX_FIELDS:
                raise over_limit("protobuf fields", MAX_FIELDS)
            tag, start = _varint(data, at)
            start, at = _payload(data, start, tag & 7)
            if at > end:
                raise damaged("it ends in the middle of an ONNX record")
            field = descriptor.fields_by_number.get(tag >> 3) if tag < 2**32 else None
            if field is None or tag & 7 != _DELIMITED:
                continue
            if field.message_type is not None:
                messages.append((field.message_type, start, at))
            elif field.type in (field.TYPE_INT32, field.TYPE_INT64, field.TYPE_UINT64):
                # One byte of a packed list can stand for a whole integer.
                integer_bytes += at - start
    if integer_bytes > MAX_WEIGHTS:
        raise over_limit("bytes of packed integers", MAX_WEIGHTS)


def _payload(data: bytes, at: int, wire_type: int) -> tuple[int, int]:
    """Where a field's content starts and ends."""
    if wire_type == _VARINT:
        return at, _varint(data, at)[1]
    if wire_type == _DELIMITED:
        length, start = _varint(data, at)
        return start, start + length
    if wire_type in (_FIXED_32, _FIXED_64):
        return at, at + (4 if wire_type == _FIXED_32 else 8)
    raise damaged("it starts like ONNX but does not go on as ONNX")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise damaged("it ends in the middle of an ONNX record")
