"""Bundles that are properly signed: after key changes, or by a service that misbehaves."""

from copy import deepcopy
from dataclasses import replace

import pytest

from flare.evidence.bundle import Timestamps
from flare.evidence.checkpoint import parse_checkpoint
from flare.evidence.registration import issue_receipt
from flare.evidence.statements import Receipt
from flare.evidence.verifier import verify_bundle
from tests.evidence.notary import NOW, Notary


def check(notary, bundle, **options):
    return verify_bundle(bundle, notary.key.public_key(), **options)


def assert_fails(report, name, cause):
    assert not report.ok
    assert report.failed.name == name
    assert cause in report.failed.detail


def test_old_evidence_verifies_after_the_service_key_is_rotated_and_revoked(notary, case):
    old_bundle, old_size, stale = notary.bundle(case), notary.size, notary.audit()
    notary.revoke(notary.rotate(), owner=None)
    assert verify_bundle(old_bundle, notary.first_key).ok
    assert check(notary, notary.bundle(case)).ok
    with_old_key = verify_bundle(notary.bundle(case), notary.first_key)
    assert "that you gave was revoked" in with_old_key.established.notes[-1]

    assert_fails(check(notary, old_bundle), "service-keys", "recent audit")
    assert_fails(check(notary, old_bundle, trusted=stale), "service-keys", "recent audit")
    assert check(notary, old_bundle, trusted=notary.audit()).ok
    proof = notary.proof(old_size, notary.size)
    assert check(notary, old_bundle, trusted=notary.checkpoint(), proof=proof).ok


def test_owner_key_counts_only_before_its_revocation(notary, owner_key, case):
    notary.revoke(owner_key)
    assert "revoked after" in check(notary, notary.bundle(case)).established.notes[-1]
    late = notary.judge(notary.register(owner_key))
    assert_fails(check(notary, notary.bundle(late)), "registration", "revoked")
    hiding = notary.bundle(late, owner_keys=notary.owner_keys[:1])
    assert_fails(check(notary, hiding, trusted=notary.audit()), "history", "owner-key-revoked")


def test_replaced_service_key_cannot_sign_a_verdict(notary, owner_key):
    case = notary.judge(notary.register(owner_key), signer=notary.rotate())
    assert_fails(check(notary, notary.bundle(case)), "verdict", "must be signed")


def test_fork_made_with_a_stolen_key_fails_against_the_audited_log(notary, owner_key):
    thief = deepcopy(notary)
    notary.revoke(notary.rotate(), owner=None)
    notary.grow(5)
    forged = thief.bundle(thief.judge(thief.register(owner_key)))
    assert_fails(check(notary, forged), "service-keys", "not among")
    for key in (notary.first_key, notary.key.public_key()):
        assert_fails(verify_bundle(forged, key, trusted=notary.audit()), "history", "not the log")


def test_stolen_key_cannot_continue_the_log_past_a_hidden_rotation(notary, case):
    thief = deepcopy(notary)
    notary.rotate()
    thief.append(notary.service_keys[-1].envelope)
    forged = thief.bundle(thief.judge(case))
    options = {"trusted": notary.checkpoint(), "proof": thief.proof(notary.size, thief.size)}
    assert_fails(check(notary, forged, **options), "service-keys", "not among")
    assert_fails(verify_bundle(forged, notary.first_key, **options), "history", "signature")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("acceptance", {"registration": "0" * 64}, "another registration"),
        ("acceptance", {"receipt": "0" * 64}, "another receipt"),
        ("acceptance", {"service": "other.test"}, "for the service"),
        ("verdict", {"acceptance": "0" * 64}, "another acceptance"),
        ("verdict", {"service": "other.test"}, "for the service"),
    ],
)
def test_statements_must_belong_together(notary, owner_key, name, change, cause):
    case = notary.judge(notary.register(owner_key), **{name: change})
    assert_fails(check(notary, notary.bundle(case)), name, cause)


def test_verdict_must_follow_its_acceptance(notary, case):
    again = replace(case, acceptance=notary.append(case.acceptance.envelope))
    assert_fails(check(notary, notary.bundle(again)), "verdict", "logged before")


def test_registration_cannot_be_moved(notary, case):
    moved = notary.append(case.registration.envelope)
    bundle = notary.bundle(case, registration=moved)
    assert_fails(check(notary, bundle), "receipt", "another place")
    receipt = issue_receipt(moved, notary.nodes, notary.key, time=NOW)
    later = notary.judge(replace(case, registration=moved, receipt=receipt))
    early = later.acceptance.model_copy(update={"index": case.acceptance.index})
    bundle = notary.bundle(later, acceptance=early)
    assert_fails(check(notary, bundle), "acceptance", "logged before")


@pytest.mark.parametrize("kind", ["checkpoint", "audit"])
def test_older_equal_and_newer_views_of_the_log(notary, owner_key, kind):
    view = getattr(notary, kind)
    before = view()
    case = notary.register(owner_key)
    notary.grow()
    older = view()
    bundle, equal = notary.bundle(notary.judge(case)), view()
    notary.grow(3)

    for trusted, proof, rests_on, note in [
        (before, notary.proof(2, 6), "service", "History rests on the service's word"),
        (older, notary.proof(4, 6), "service", "covers the registration"),
        (equal, None, "checkpoint", "your checkpoint"),
        (view(), notary.proof(6, 9) if kind == "checkpoint" else None, "checkpoint", "your"),
    ]:
        shown = check(notary, bundle, trusted=trusted, proof=proof).established
        assert shown.history_rests_on == rests_on
        assert note in shown.notes[1]
        if proof:
            assert_fails(check(notary, bundle, trusted=trusted), "history", "consistency proof")


def test_receipts_checkpoint_needs_no_proof(notary, case):
    kept = parse_checkpoint(Receipt.read(case.receipt).checkpoint)
    assert check(notary, notary.bundle(case), trusted=kept).ok


@pytest.mark.parametrize("kind", ["checkpoint", "audit"])
@pytest.mark.parametrize("growth", [1, 3, 6])
def test_split_view_is_caught(notary, owner_key, kind, growth):
    seen = deepcopy(notary)
    seen.grow(growth)
    bundle = notary.bundle(notary.judge(notary.register(owner_key)))
    longer = max(seen, notary, key=lambda log: log.size)
    proof = longer.proof(*sorted([seen.size, notary.size]))
    report = check(notary, bundle, trusted=getattr(seen, kind)(), proof=proof)
    assert report.failed.name == "history"


def test_foreign_or_damaged_view_fails(notary, case):
    bundle, audit = notary.bundle(case), notary.audit()
    assert_fails(check(notary, bundle, trusted=Notary().audit()), "history", "another service")
    moved = audit.key_entries[1].model_copy(update={"index": 3})
    damaged = audit.model_copy(update={"key_entries": (audit.key_entries[0], moved)})
    assert_fails(check(notary, bundle, trusted=damaged), "history", "not in the log")


def test_time_rests_on_the_authority_only_under_its_root(notary, case, authority, other_authority):
    bundle = notary.bundle(case, authority=authority)
    shown = check(notary, bundle, tsa_roots=authority.roots).established
    assert shown.time_rests_on == "authority"
    assert shown.registered_at > NOW
    assert "later than the acceptance" in shown.notes[0]
    for roots in (other_authority.roots, []):
        assert_fails(check(notary, bundle, tsa_roots=roots), "timestamps", "given root")


def test_missing_or_foreign_stamp_fails(notary, case, authority):
    report = check(notary, notary.bundle(case), tsa_roots=authority.roots)
    assert_fails(report, "timestamps", "no time-stamp")
    foreign = notary.bundle(case, timestamps=Timestamps(verdict=authority.stamp(b"other")))
    assert_fails(check(notary, foreign), "timestamps", "other data")
