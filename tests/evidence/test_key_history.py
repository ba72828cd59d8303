import pytest

from flare.evidence.entries import Logged
from flare.evidence.errors import BindingError, EvidenceError, KeyUseError, SignatureError
from flare.evidence.key_events import key_added, key_revoked, key_rotated
from flare.evidence.key_history import OwnerKeys, ServiceKeys
from flare.evidence.keys import PrivateKey, key_id
from flare.evidence.registration import verify_receipt, verify_registration
from flare.evidence.statements import KeyEvent, Receipt
from tests.evidence.notary import Notary, registration_for


def alices_keys(notary):
    service_keys = ServiceKeys(notary.service_keys)
    return OwnerKeys(notary.owner_keys, owner="alice", service_keys=service_keys)


def next_in(notary, envelope):
    return Logged(index=notary.size, envelope=envelope)


def test_bad_registration_is_refused_with_the_cause(notary, owner_key):
    stranger, revoked, replaced = PrivateKey.generate(), *(notary.add_owner_key() for _ in "ab")
    notary.revoke(revoked)
    notary.add_owner_key(replacing=replaced)

    def admit(signer, **changes):
        envelope = registration_for(notary.service, signer, **changes).sign(signer)
        return verify_registration(next_in(notary, envelope), alices_keys(notary))

    assert admit(owner_key).owner == "alice"
    for signer, changes, error, cause in [
        (owner_key, {"owner": "bob"}, BindingError, "owner 'bob'"),
        (owner_key, {"service": Notary().service}, BindingError, "for the service"),
        (stranger, {}, KeyUseError, "not a key of the owner"),
        (stranger, {"key": key_id(owner_key)}, SignatureError, "must be signed"),
        (revoked, {}, KeyUseError, "revoked at log entry 4"),
        (replaced, {}, KeyUseError, "replaced at log entry 5"),
    ]:
        with pytest.raises(error, match=cause):
            admit(signer, **changes)


def test_bad_owner_key_event_is_refused_and_changes_nothing(notary, owner_key):
    new, revoked, alice = PrivateKey.generate(), notary.add_owner_key(), notary.about("alice")
    notary.revoke(revoked)
    keys = alices_keys(notary)
    for envelope, cause in [
        (key_added(new, **notary.about("bob")), "owner 'bob'"),
        (key_added(new, **Notary().about("alice")), "for the service"),
        (key_added(revoked, **alice), "added before"),
        (KeyEvent.read(key_added(new, **alice)).sign(owner_key), "must be signed"),
        (KeyEvent.read(key_rotated(owner_key, new, **alice)).sign(new), "must be signed"),
        (key_rotated(revoked, new, **alice), "was revoked"),
        (key_revoked(owner_key.public_key(), service_key=new, **alice), "must be signed"),
        (key_revoked(new.public_key(), service_key=notary.key, **alice), "not a key of"),
        (key_revoked(revoked.public_key(), service_key=notary.key, **alice), "already revoked"),
    ]:
        with pytest.raises(EvidenceError, match=cause):
            keys.apply(next_in(notary, envelope))
    assert keys == alices_keys(notary)
    with pytest.raises(KeyUseError, match="order"):
        keys.apply(Logged(index=1, envelope=key_added(new, **alice)))
    with pytest.raises(KeyUseError, match="only added"):
        keys.usable(key_id(owner_key), index=1)


def test_bad_service_key_event_is_refused(notary):
    old, new, about = notary.rotate(), PrivateKey.generate(), notary.about(None)
    for envelope, cause in [
        (key_added(new, **about), "one key at a time"),
        (key_rotated(old, new, **about), "was replaced"),
        (key_revoked(notary.key.public_key(), service_key=notary.key, **about), "still in use"),
        (key_revoked(old.public_key(), service_key=old, **about), "must be signed"),
    ]:
        with pytest.raises(EvidenceError, match=cause):
            ServiceKeys(notary.service_keys).apply(next_in(notary, envelope))


def test_identity_cannot_be_claimed_with_another_key(notary):
    envelope = key_added(PrivateKey.generate(), **notary.about(None))
    with pytest.raises(BindingError, match="identity"):
        ServiceKeys([Logged(index=0, envelope=envelope)])


def test_owner_can_check_the_receipt(notary, owner_key):
    case, other = notary.register(owner_key), notary.register(owner_key)
    registration = case.registration.envelope
    receipt = verify_receipt(case.receipt, registration, notary.first_key)
    assert receipt.index == case.registration.index
    for change, cause in [
        ({"registration": other.registration.envelope.digest()}, "another registration"),
        ({"service": Notary().service}, "another service"),
        ({"checkpoint": Notary().checkpoint().note}, "no valid signature"),
        ({"checkpoint": Receipt.read(other.receipt).checkpoint}, "proof"),
    ]:
        envelope = receipt.model_copy(update=change).sign(notary.key)
        with pytest.raises(EvidenceError, match=cause):
            verify_receipt(envelope, registration, notary.first_key)
