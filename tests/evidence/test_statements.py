import json
from datetime import datetime

import pytest
from pydantic import ValidationError
from securesystemslib import dsse
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from flare.evidence.encoding import canonical_json
from flare.evidence.entries import entry_for
from flare.evidence.envelope import sign_envelope, verify_envelope
from flare.evidence.errors import FormatError, SignatureError
from flare.evidence.keys import PrivateKey, key_id
from flare.evidence.statements import (
    Acceptance,
    PolicyDigests,
    Registration,
    SuspectIdentity,
    Verdict,
)


def test_securesystemslib_accepts_our_envelope(case, owner_key):
    theirs = dsse.Envelope.from_dict(json.loads(case.registration.envelope.to_bytes()))
    key = SSlibKey.from_crypto(owner_key.public_key(), keyid=key_id(owner_key))
    assert theirs.verify([key], threshold=1) == {key.keyid: key}
    theirs.payload += b" "
    with pytest.raises(VerificationError):
        theirs.verify([key], threshold=1)


def test_envelope_needs_exactly_its_signers_in_order():
    first, second = PrivateKey.generate(), PrivateKey.generate()
    keys = (first.public_key(), second.public_key())
    verify_envelope(sign_envelope(b"{}", first, second), *keys)
    for signers in ([], [first], [second, first], [first, first]):
        with pytest.raises(SignatureError, match="must be signed by"):
            verify_envelope(sign_envelope(b"{}", *signers), *keys)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda statement: statement.update(extra=1),
        lambda statement: statement.update(_type="https://in-toto.io/Statement/v0.1"),
        lambda statement: statement.update(predicateType=Verdict.predicate_type()),
        lambda statement: statement["subject"][0]["digest"].update(sha256="0" * 64),
        lambda statement: statement["predicate"].update(extra=1),
        lambda statement: statement["predicate"].update(time="2025-03-01T13:00:00+01:00"),
        lambda statement: statement["predicate"].update(time="0001-01-01T00:00:00+01:00"),
        lambda statement: statement["predicate"].update(requested_by="\x1b[2J"),
        lambda statement: statement["predicate"].update(nonce="0" * 64 + "\n"),
        lambda statement: statement["predicate"]["suspect"].pop("policy"),
    ],
)
def test_statement_has_one_spelling(case, spoil):
    statement = json.loads(case.acceptance.envelope.payload)
    assert Acceptance.read(sign_envelope(canonical_json(statement))).requested_by == "alice"
    spoil(statement)
    with pytest.raises(FormatError):
        Acceptance.read(sign_envelope(canonical_json(statement)))


def test_time_is_written_in_utc_and_whole_seconds(notary, case):
    time = datetime.fromisoformat("2025-03-01T13:00:00.75+01:00")
    assert b'"time":"2025-03-01T12:00:00Z"' in notary.acceptance(case, time=time).payload()


def test_finding_may_gain_fields(notary, case):
    finding = {"verdict": "match", "future": [{"score": 0.1 + 0.2}, None, True]}
    envelope = notary.verdict(case.acceptance.envelope, finding=finding).sign(notary.key)
    assert Verdict.read(envelope).finding == finding


@pytest.mark.parametrize("number", [float("nan"), 2**60, 1e18])
def test_statement_that_could_not_be_read_back_is_not_signed(notary, case, number):
    with pytest.raises(FormatError):
        notary.verdict(case.acceptance.envelope, finding={"score": number}).sign(notary.key)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"endpoint": "https://a.test/", "policy": PolicyDigests(file="0" * 64, weights=None)},
        {"endpoint": "https://user:secret@a.test/"},
        {"endpoint": "https://a.test/?token=secret"},
    ],
)
def test_suspect_is_one_thing_and_holds_no_secret(fields):
    with pytest.raises(ValidationError):
        SuspectIdentity(supplied_by="judy", **fields)


def test_log_entries_hold_digests_only(notary, case, owner_key):
    new = notary.add_owner_key(replacing=owner_key)
    assert json.loads(notary.entries[-1].to_bytes()) == {
        "kind": "owner-key-rotated",
        "envelope": notary.owner_keys[-1].envelope.digest(),
        "keys": [key_id(owner_key), key_id(new)],
    }
    assert entry_for(case.registration.envelope).kind == Registration.KIND
    with pytest.raises(FormatError, match="The log takes"):
        entry_for(case.receipt)
