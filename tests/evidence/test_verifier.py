"""A bundle that someone changed after the service signed it."""

import json
import string
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from flare.evidence.audit import parse_trusted
from flare.evidence.encoding import canonical_json, decode_base64, encode_base64
from flare.evidence.keys import load_public_key
from flare.evidence.report import CheckOutcome
from flare.evidence.timestamps import parse_roots
from flare.evidence.verifier import verify_bundle
from tests.evidence.notary import NOW, Notary

BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"


@pytest.fixture(scope="module")
def story(authority):
    """A bundle with every kind of key event and both stamps, and the key that verifies it."""
    notary = Notary()
    key = notary.add_owner_key(replacing=notary.add_owner_key())
    case = notary.register(key)
    notary.revoke(notary.rotate(), owner=None)
    notary.judge(case)
    notary.revoke(key)
    return json.loads(notary.bundle(case, authority=authority)), notary.key.public_key()


def failure(bundle, key):
    report = verify_bundle(json.dumps(bundle).encode(), key)
    assert report.ok == (report.failed is None)
    return report.failed and report.failed.name


def walk(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(child, (*path, key))


def changed(document, path, *value):
    """A copy with the value at the path, or without the path if no value is given."""
    document = deepcopy(document)
    parent = reduce(getitem, path[:-1], document)
    if value:
        parent[path[-1]] = value[0]
    else:
        del parent[path[-1]]
    return document


def other_values(value):
    """Values that are still well formed, where that is possible."""
    if isinstance(value, str):
        return [value[:4] + ("1" if value[4:5] == "0" else "0") + value[5:]]
    return [] if isinstance(value, dict | list) else [(value or 0) + 1]


def check_for(path):
    if path[-1] == "payloadType":
        return "format"
    if path[0] != "contents":
        return path[0]
    return "inclusion" if "proof" in path and path[1] != "receipt" else path[1].replace("_", "-")


def test_report_lists_every_check_and_what_it_rests_on(story):
    bundle, key = story
    report = verify_bundle(canonical_json(bundle), key)
    assert [check.number for check in report.checks] == list(range(1, 13))
    unpassed = {c.name: c.outcome for c in report.checks if c.outcome is not CheckOutcome.PASSED}
    assert unpassed == {"timestamps": CheckOutcome.SKIPPED, "history": CheckOutcome.SKIPPED}
    shown = report.established
    assert (shown.time_rests_on, shown.history_rests_on) == ("service", "service")
    assert shown.registered_at == NOW
    assert json.loads(report.model_dump_json())["established"]["verdict"]["finding"] == (
        shown.verdict.finding
    )


def test_changing_any_value_names_the_check(story):
    bundle, key = story
    for path, value in walk(bundle):
        for other in other_values(value):
            found = failure(changed(bundle, path, other), key)
            if path[-1] == "index" or path[:2] == ("contents", "timestamps"):
                assert found is not None, path
            else:
                assert found == check_for(path), path


def test_changing_any_value_inside_a_statement_fails_before_the_manifest(story):
    bundle, key = story
    payloads = [item for item in walk(bundle["contents"]) if item[0][-1:] == ("payload",)]
    assert len(payloads) == 10
    for path, payload in payloads:
        statement = json.loads(decode_base64(payload))
        for inner, value in walk(statement):
            for other in other_values(value):
                payload = encode_base64(canonical_json(changed(statement, inner, other)))
                found = failure(changed(bundle, ("contents", *path), payload), key)
                assert found not in (None, "manifest"), (path, inner)


def test_removing_or_blanking_anything_fails(story):
    bundle, key = story
    for path, value in list(walk(bundle))[1:]:
        assert failure(changed(bundle, path), key), path
        assert failure(changed(bundle, path, None), key), path
        if value:
            assert failure(changed(bundle, path, type(value)()), key), path


def test_unknown_field_anywhere_fails(story):
    bundle, key = story
    for path, value in walk(bundle):
        if isinstance(value, dict):
            assert failure(changed(bundle, (*path, "note"), None), key) == "format"


def test_another_spelling_of_a_value_fails(story):
    bundle, key = story
    for path, value in walk(bundle):
        if isinstance(value, int):
            spellings = [str(value), float(value), bool(value)]
        elif path[-1:] == ("sig",):
            spare_bit = value[:-3] + BASE64[BASE64.index(value[-3]) + 1] + "=="
            spellings = [spare_bit, value.rstrip("="), value + "\n"]
        else:
            spellings = [value.upper()] if path[-1:] == ("keyid",) else []
        for spelling in spellings:
            assert failure(changed(bundle, path, spelling), key) == "format", path


@pytest.mark.parametrize(
    ("path", "value", "check"),
    [
        (("verdict", "proof"), (), "format"),
        (("verdict", "proof"), ([],), "inclusion"),
        (("receipt", "proof"), ([],), "receipt"),
        (("owner_keys", 2), (), "manifest"),
        (("service_keys", 2), (), "manifest"),
        (("timestamps", "registration"), (None,), "manifest"),
    ],
)
def test_missing_part_names_the_check(story, path, value, check):
    bundle, key = story
    assert failure(changed(bundle, ("contents", *path), *value), key) == check


def test_added_signature_line_fails(story):
    bundle, key = story
    note = bundle["contents"]["checkpoint"] + "— witness.test AAAAAAAA\n"
    assert failure(changed(bundle, ("contents", "checkpoint"), note), key) == "manifest"


def test_duplicate_key_fails_and_later_checks_are_not_run(story):
    bundle, key = story
    data = canonical_json(bundle).replace(b'"index":0', b'"index":0,"index":0')
    report = verify_bundle(data, key)
    assert (report.failed.name, report.established) == ("format", None)
    assert "duplicate key 'index'" in report.failed.detail
    assert {check.outcome for check in report.checks[1:]} == {CheckOutcome.NOT_REACHED}


def test_another_services_key_fails(story):
    assert failure(story[0], Notary().first_key) == "service-keys"


@pytest.mark.parametrize("version", ["v1"])
def test_bundle_of_each_released_format_verifies(version):
    folder = Path(__file__).parent / "samples" / version
    report = verify_bundle(
        (folder / "bundle.json").read_bytes(),
        load_public_key(folder / "service.pub"),
        trusted=parse_trusted((folder / "audit.json").read_bytes()),
        tsa_roots=parse_roots((folder / "tsa-root.pem").read_bytes()),
    )
    assert {check.outcome for check in report.checks} == {CheckOutcome.PASSED}
