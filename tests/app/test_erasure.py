import pytest

from flare.app.erasure.service import erase_policy, erase_suspect
from flare.app.tables import Account, Case
from flare.app.verifications.schemas import VerificationIn
from flare.app.verifications.service import request_verification
from flare.client import ApiError
from flare.evidence.keys import parse_public_key
from flare.evidence.verifier import verify_bundle
from tests.app.harness import ENV, assert_problem, kept_files, linear_agent, until
from tests.app.mocks import Agent


def kept(service):
    return kept_files(service.resources.settings)


def test_erasure_deletes_every_secret_and_keeps_the_evidence(service, owner):
    suspect = owner.client.add_suspect(linear_agent((0.31, 1.0, 10.0, 2.0)), env=ENV)
    before = kept(service)
    fingerprints = owner.register(linear_agent((0.3101, 1.0, 10.0, 2.0)))
    owner.client.wait(owner.client.renew_set(fingerprints["id"])["job"]["id"])
    verification = owner.verify(fingerprints, suspect)
    assert len(kept(service) - before) == 8
    size = owner.client.get_log()["size"]

    owner.client.erase_policy(fingerprints["policy_id"])
    assert kept(service) == before
    assert owner.client.audit_log()["size"] == size
    key = parse_public_key(owner.client.get_log()["public_key"].encode())
    assert verify_bundle(owner.client.get_bundle(verification["id"]), key).ok
    for call in (
        lambda: owner.client.get_transcript(verification["id"]),
        lambda: owner.client.create_set(fingerprints["policy_id"]),
        lambda: owner.client.renew_set(fingerprints["id"]),
        lambda: owner.verify(fingerprints, suspect),
        lambda: owner.client.open_case(fingerprints["id"], suspect["id"], title="t", statement="s"),
    ):
        with pytest.raises(ApiError, match="erased"):
            call()


def test_erasure_spares_an_equal_file_and_survives_a_crash(service, owner, party):
    file, other = linear_agent((0.32, 1.0, 10.0, 2.0)), party()
    mine, theirs = (person.client.add_policy(file, env=ENV) for person in (owner, other))
    owner.client.erase_policy(mine["id"])
    assert service.resources.blobs.read(theirs["file_sha256"]) == file
    with service.resources.database.writing() as db:
        erase_policy(db, theirs["id"], account_id=other.id)
    until(lambda: theirs["file_sha256"] not in {path.name for path in kept(service)})


def test_neither_party_can_erase_while_the_case_is_open(service, court):
    ours = court.accuser.register(linear_agent((0.33, 1.0, 10.0, 2.0)))
    theirs = court.accused.register(linear_agent((0.34, 1.0, 10.0, 2.0)))
    case_id = court.open(fingerprints=ours)
    court.accused.client.counter_claim(case_id, theirs["id"], "Ours.")
    digests = {
        person.client.get_policy(made["policy_id"])["file_sha256"]
        for person, made in ((court.accuser, ours), (court.accused, theirs))
    }

    def erase():
        sides = (court.accuser, ours), (court.accused, theirs)
        return [person.http.delete(f"/v1/policies/{made['policy_id']}") for person, made in sides]

    for response in erase():
        assert_problem(response, 409, "is open")
    court.verify(case_id, "counter_claim")
    court.judge.client.rule(case_id, "dismissed", reasons="Unrelated.")
    for response in erase():
        assert_problem(response, 409, "can be appealed until")
    with service.resources.database.writing() as db:
        db.get(Case, case_id).appeal_ends_at = db.now
    assert [response.status_code for response in erase()] == [204, 204]
    assert not digests & {path.name for path in kept(service)}
    assert court.judge.client.get_case(case_id)["outcome"] == "dismissed"


def test_an_erased_suspect_loses_its_file_and_keeps_its_evidence(service, owner, party):
    fingerprints, before = owner.register(), kept(service)
    suspect = owner.client.add_suspect(linear_agent((0.35, 1.0, 10.0, 2.0)), env=ENV)
    (file,) = kept(service) - before
    verification = owner.verify(fingerprints, suspect)
    assert_problem(party().http.delete(f"/v1/suspects/{suspect['id']}"), 404, "suspect")
    assert file in kept(service)

    owner.client.erase_suspect(suspect["id"])
    assert file not in kept(service)
    key = parse_public_key(owner.client.get_log()["public_key"].encode())
    assert verify_bundle(owner.client.get_bundle(verification["id"]), key).ok
    assert owner.client.get_transcript(verification["id"])
    with pytest.raises(ApiError, match="erased"):
        owner.verify(fingerprints, suspect)
    with pytest.raises(ApiError, match="erased"):
        owner.client.open_case(fingerprints["id"], suspect["id"], title="t", statement="s")


def test_erasing_a_remote_suspect_deletes_its_credentials_and_stops_its_test(service, owner):
    fingerprints, before = owner.register(), kept(service)
    with Agent() as agent:
        suspect = owner.client.add_remote_suspect(agent.url, env=ENV, credentials={"X-Key": "1"})
    assert len(kept(service) - before) == 1
    wanted = VerificationIn(set_id=fingerprints["id"], suspect_id=suspect["id"])
    # One transaction, so that no worker ever sees the job queued.
    with service.resources.database.writing() as db:
        account = db.get(Account, owner.id)
        job_id = request_verification(db, service.resources.ring, wanted, owner=account).job.id
        erase_suspect(db, suspect["id"], account_id=owner.id)
    assert owner.client.get_job(job_id)["state"] == "cancelled"
    until(lambda: kept(service) == before)


def test_a_suspect_that_a_case_rests_on_cannot_be_erased(service, court):
    accuser, accused = court.accuser, court.accused
    tested, named, offered = (
        person.client.add_suspect(linear_agent((0.36, 1.0, 10.0, 2.0)), env=ENV)
        for person in (accuser, accuser, accused)
    )
    case_id = court.open(tested)
    court.verify(case_id)
    accuser.client.answer_case(case_id, "Again.", suspect_id=named["id"])
    accused.client.answer_case(case_id, "Mine.", suspect_id=offered["id"])

    def erase():
        sides = (accuser, tested), (accuser, named), (accused, offered)
        return [person.http.delete(f"/v1/suspects/{agent['id']}") for person, agent in sides]

    for response in erase():
        assert_problem(response, 409, "rests on this suspect, and is open")
    court.judge.client.rule(case_id, "dismissed", reasons="Unrelated.")
    with service.resources.database.writing() as db:
        db.get(Case, case_id).appeal_ends_at = db.now
    assert [response.status_code for response in erase()] == [204, 204, 204]
    assert tested["file_sha256"] not in {path.name for path in kept(service)}
