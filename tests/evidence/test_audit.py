from copy import deepcopy

import pytest

from flare.evidence.audit import audit_log, parse_trusted
from flare.evidence.errors import EvidenceError, FormatError, ProofError
from tests.evidence.notary import Notary


def test_growing_log_passes_across_a_rotation(notary, case):
    first = parse_trusted(notary.audit().to_bytes())
    old_size = notary.size
    notary.revoke(notary.rotate(), owner=None)
    second = notary.audit(previous=first, proof=notary.proof(old_size, notary.size))
    assert parse_trusted(second.checkpoint.encode()) == notary.checkpoint()
    assert notary.audit(previous=second) == second


def test_log_may_grow_during_the_audit(notary, case):
    checkpoint, expected = notary.checkpoint(), notary.audit()
    notary.rotate()
    keys = notary.service_keys
    assert audit_log(notary.first_key, checkpoint, notary.entries, service_keys=keys) == expected


@pytest.mark.parametrize("remembers", [False, True])
@pytest.mark.parametrize("edit", [False, True])
def test_any_edited_or_deleted_entry_is_caught(notary, case, remembers, edit):
    options = {
        "service_keys": notary.service_keys,
        "previous": notary.audit() if remembers else None,
    }
    for index, entry in enumerate(notary.entries):
        edited = [entry.model_copy(update={"envelope": "0" * 64})] if edit else []
        entries = notary.entries[:index] + edited + notary.entries[index + 1 :]
        with pytest.raises(ProofError, match=f"entry {index} was" if remembers and edit else None):
            audit_log(notary.first_key, notary.checkpoint(), entries, **options)


def test_history_rewritten_and_signed_again_is_caught(notary):
    fork = deepcopy(notary)
    notary.grow(2)
    with pytest.raises(ProofError, match="shrank from 3 entries to 1"):
        fork.audit(previous=notary.audit())
    fork.grow(3)
    with pytest.raises(ProofError, match="entry 1 was changed"):
        fork.audit(previous=notary.audit())
    with pytest.raises(ProofError, match="first 3 entries were rewritten"):
        fork.audit(previous=notary.checkpoint())


def test_wrong_proof_is_caught(notary):
    notary.grow(2)
    previous = notary.checkpoint()
    notary.grow(4)
    with pytest.raises(ProofError, match="proof"):
        notary.audit(previous=previous, proof=notary.proof(2, 7))


def test_hidden_service_key_event_is_caught(notary):
    notary.revoke(notary.rotate(), owner=None)
    with pytest.raises(ProofError, match="key events"):
        notary.audit(service_keys=notary.service_keys[:-1])


def test_another_service_is_caught(notary):
    other = Notary()
    with pytest.raises(EvidenceError, match="for the service"):
        other.audit(previous=notary.audit())
    other.first_key = notary.first_key
    with pytest.raises(EvidenceError, match="not a key of the service"):
        other.audit()


@pytest.mark.parametrize("data", [b"", b"{}", b"\xff", b"text\n"])
def test_unreadable_memory_is_refused(data):
    with pytest.raises(FormatError):
        parse_trusted(data)
