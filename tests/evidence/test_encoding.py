import pytest
from hypothesis import given
from hypothesis import strategies as st

from flare.evidence.encoding import canonical_json, decode_base64, encode_base64, parse_json
from flare.evidence.errors import FormatError


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a": {"b": 1, "\\u0062": 1}}', "duplicate key 'b'"),
        (b"[NaN]", "NaN"),
        (b"-Infinity", "infinite"),
        (b"1e999", "infinite"),
        (b"9007199254740992", r"2\^53"),
        (b"9" * 5000, "not UTF-8 JSON"),
        (b"[" * 33 + b"]" * 33, "levels deep"),
        (b"[" * 100_000, "levels deep"),
        (b'{"\\ud800": 1}', "not UTF-8 JSON"),
        ("{}".encode("utf-16"), "not UTF-8 JSON"),
        (b"\xef\xbb\xbf{}", "not UTF-8 JSON"),
        (b"{} {}", "not UTF-8 JSON"),
        (b"", "not UTF-8 JSON"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_ambiguous_json_is_refused(data, cause):
    with pytest.raises(FormatError, match=cause):
        parse_json(data)


def test_limits_are_inclusive():
    assert parse_json(b"[" * 32 + b"]" * 32)
    assert parse_json(b"[1]", max_bytes=3) == [1]
    with pytest.raises(FormatError, match="limit of 3 bytes"):
        parse_json(b"[10]", max_bytes=3)


def test_canonical_form_sorts_by_utf16_and_writes_numbers_as_javascript_does():
    value = {"\ufb33": 1.0, "\U0001f600": 1e-7, "a": -0.0}
    assert canonical_json(value).decode() == '{"a":0,"\U0001f600":1e-7,"\ufb33":1}'


@pytest.mark.parametrize("value", [float("nan"), 2**53, {1: 2}, b"bytes", {"\ud800": 1}])
def test_value_without_canonical_form_is_refused(value):
    with pytest.raises(FormatError):
        canonical_json(value)


@pytest.mark.parametrize("text", ["QR==", "QQ", "QQ==\n", "Q Q==", "-_-_", "QQ===", "é"])
def test_base64_has_one_spelling(text):
    with pytest.raises(FormatError):
        decode_base64(text)


@given(st.binary())
def test_base64_round_trip(data):
    assert decode_base64(encode_base64(data)) == data
