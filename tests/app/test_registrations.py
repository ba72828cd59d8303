import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from flare.client import ApiError, Client
from flare.evidence.envelope import Envelope, Signature
from flare.evidence.errors import BindingError
from flare.evidence.key_events import key_added, key_rotated
from flare.evidence.keys import PrivateKey, key_id
from flare.evidence.statements import PolicyDigests, Registration
from tests.app.harness import assert_problem
from tests.app.notaries import Signatory, blank_kit


@pytest.fixture
def signatory(owner):
    return Signatory(owner)


@pytest.fixture
def refused(owner):
    """Checks that a request is refused with the cause, and that nothing enters the log."""

    def check(request, words, status=422):
        before = owner.http.get("/v1/log/checkpoint").text
        assert_problem(request(), status, words)
        assert owner.http.get("/v1/log/checkpoint").text == before

    return check


def test_client_makes_a_key_once_and_keeps_each_receipt(service, owner, tmp_path):
    def register():
        (tmp_path / "kit").write_bytes(blank_kit().to_bytes())
        with Client(service.url, owner.key.secret, home=tmp_path / "home") as client:
            return client.register_kit(tmp_path / "kit")

    first, second = register(), register()
    (key,) = owner.client.list_signing_keys()
    assert first["statement"]["key"] == second["statement"]["key"] == key["key_id"]
    kept = json.loads(Path(first["receipt_file"]).read_text())
    assert kept == {"registration": first["envelope"], "receipt": first["receipt"]}
    (file,) = (tmp_path / "home").rglob("*.pem")
    assert file.stat().st_mode & 0o077 == 0


def test_client_refuses_a_receipt_for_something_else(owner, tmp_path, monkeypatch):
    other = Envelope.from_json(Signatory(owner).register().json()["receipt"])
    owner.client.add_signing_key()
    monkeypatch.setattr("flare.app.registrations.service.issue_receipt", lambda *_, **__: other)
    (tmp_path / "kit").write_bytes(blank_kit().to_bytes())
    with pytest.raises(BindingError, match="another registration"):
        owner.client.register_kit(tmp_path / "kit")


def test_same_envelope_gets_its_first_receipt(signatory, refused):
    kit = blank_kit()
    first = signatory.register(kit).json()
    assert signatory.register(kit).json() == first
    assert signatory.client.get_log()["size"] == first["position"] + 1
    refused(lambda: signatory.register(kit, method="flare"), first["id"], 409)


def test_bad_signature_is_refused(signatory, refused):
    envelope = signatory.statement().sign(signatory.key)
    wrong = Signature(keyid=key_id(signatory.key), sig=signatory.key.sign(b"something else"))
    for signatures, words in ((wrong,), "not valid"), ((), "no key"):
        spoiled = envelope.model_copy(update={"signatures": signatures})
        refused(lambda spoiled=spoiled: signatory.post("registrations", spoiled), words)


def test_unknown_key_is_refused(signatory, refused):
    signatory.key = PrivateKey.generate()
    refused(signatory.register, "is not a key of the owner")


@pytest.mark.parametrize("by_admin", [False, True])
def test_revoked_key_is_refused(signatory, admin, party, refused, by_admin):
    path = f"/v1/signing-keys/{key_id(signatory.key)}/revoke"
    refused(lambda: party().http.post(path), "no signing key", 404)
    revoked = (admin if by_admin else signatory).http.post(path).json()["revoked"]
    refused(signatory.register, f"was revoked at log entry {revoked}")
    refused(lambda: signatory.post("signing-keys", signatory.added), "added before")


def test_replaced_key_is_refused_and_its_successor_is_not(signatory, refused):
    new = PrivateKey.generate()
    rotation = key_rotated(signatory.key, new, **signatory.names, time=datetime.now(UTC))
    assert signatory.post("signing-keys", rotation).status_code == 201
    refused(signatory.register, "was replaced")
    signatory.key = new
    assert signatory.register().status_code == 201


def test_statement_replayed_from_another_owner_is_refused(signatory, party, refused):
    thief, envelope = Signatory(party()), signatory.statement().sign(signatory.key)
    assert signatory.post("registrations", envelope).status_code == 201
    refused(lambda: thief.post("registrations", envelope), "made for the owner")
    refused(lambda: thief.post("signing-keys", signatory.added), "made for the owner")
    shared_key = key_added(signatory.key, **thief.names, time=datetime.now(UTC))
    refused(lambda: thief.post("signing-keys", shared_key), "another party")


def test_statement_replayed_from_another_service_is_refused(signatory, refused):
    refused(lambda: signatory.register(service="elsewhere/1"), "made for the service")


def test_owner_cannot_add_a_key_for_the_service(signatory, refused):
    names = signatory.names | {"owner": None}
    event = key_added(PrivateKey.generate(), **names, time=datetime.now(UTC))
    refused(lambda: signatory.post("signing-keys", event), "made for the service")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"made_by": "service"}, "made no set"),
        ({"method": "magic"}, "method"),
        ({"profile": {"env": "os:system", "atari": None}}, "Unknown environment"),
        ({"profile": {"env": "cartpole"}}, "must read"),
        ({"profile": {}}, "not an environment profile"),
    ],
)
def test_registration_that_no_reveal_could_fit_is_refused(signatory, refused, changes, words):
    refused(lambda: signatory.register(**changes), words)


def test_body_must_be_one_strict_envelope(signatory, refused):
    body = signatory.statement().sign(signatory.key).to_bytes()
    for content, words in {
        b'{"payload":"",' + body[1:]: "duplicate key",
        b'{"extra":1,' + body[1:]: "extra",
        b"": "JSON",
        signatory.added.to_bytes(): "not of the type",
    }.items():
        refused(lambda c=content: signatory.http.post("/v1/registrations", content=c), words)


def test_services_set_counts_only_under_its_own_statement(claim, refused):
    accuser, objects = claim
    signatory = Signatory(accuser)
    made = accuser.client.create_set(objects["policies"]["id"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Client, "_register_if_due", lambda *_: None)
        accuser.client.wait(made["job"]["id"])
    wanted = {"set_id": made["id"], "suspect_id": objects["suspects"]["id"]}
    refused(lambda: accuser.http.post("/v1/verifications", json=wanted), "not registered", 409)
    query = {"set_id": made["id"], "key_id": key_id(signatory.key)}
    payload = accuser.http.get("/v1/registrations/statement", params=query).content
    statement = Registration.read(Envelope(payload=payload, signatures=()))
    assert statement.policy.file == objects["policies"]["file_sha256"]
    for field, value in {
        "policy": PolicyDigests(file="0" * 64, weights=statement.policy.weights),
        "settings": {},
        "made_by": "owner",
    }.items():
        spoiled = statement.model_copy(update={field: value}).sign(signatory.key)
        refused(lambda spoiled=spoiled: signatory.post("registrations", spoiled), field)
    registration = signatory.post("registrations", statement.sign(signatory.key)).json()
    assert accuser.client.get_set(made["id"])["registration_id"] == registration["id"]


def test_registration_is_its_owners_alone(signatory, party):
    with pytest.raises(ApiError, match="no registration"):
        party().client.get_registration(signatory.register().json()["id"])
