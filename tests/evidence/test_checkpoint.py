import hashlib
from base64 import b64decode, b64encode

import pytest

from flare.evidence.checkpoint import parse_checkpoint, service_identity, verifier_key
from flare.evidence.errors import FormatError, SignatureError
from flare.evidence.keys import PrivateKey


def test_note_verifies_by_the_specification_alone(notary):
    name, hint, encoded = verifier_key(notary.service, notary.first_key).split("+", 2)
    text, line = notary.checkpoint().note.split("\n\n")
    dash, signer, signature = line.split(" ")
    signature = b64decode(signature.removesuffix("\n"))
    assert text.split("\n") == [name, "1", b64encode(notary.entries[0].leaf_hash()).decode()]
    assert (dash, signer) == ("\u2014", name)
    assert b64decode(encoded) == b"\x01" + notary.first_key.public_bytes_raw()
    assert hint == hashlib.sha256(f"{name}\n".encode() + b64decode(encoded)).hexdigest()[:8]
    assert signature[:4].hex() == hint
    notary.first_key.verify(signature[4:], f"{text}\n".encode())


def test_witness_signature_is_ignored(notary):
    note = notary.checkpoint().note + f"— witness.test {b64encode(bytes(76)).decode()}\n"
    assert parse_checkpoint(note).signed_by(notary.first_key)


def test_other_key_or_other_text_is_refused(notary):
    note = notary.checkpoint().note
    with pytest.raises(SignatureError):
        parse_checkpoint(note).verify(PrivateKey.generate().public_key())
    for changed in (note.replace("\n1\n", "\n2\n"), note.replace("\n\n", "\nextension\n\n")):
        with pytest.raises(SignatureError):
            parse_checkpoint(changed).verify(notary.first_key)


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n1\n", "\n01\n"), ("\n1\n", "\n-1\n"), ("\n1\n", "\n1\nAAAA"), ("\n\n", "\n"), ("—", "-")],
)
def test_malformed_note_is_refused(notary, old, new):
    with pytest.raises(FormatError):
        parse_checkpoint(notary.checkpoint().note.replace(old, new))


@pytest.mark.parametrize("name", ["", "two words", "a+b", "line\nbreak", "x" * 448])
def test_name_that_a_note_cannot_carry_is_refused(notary, name):
    with pytest.raises(FormatError, match="service's name"):
        service_identity(name, notary.first_key)
