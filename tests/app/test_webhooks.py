from datetime import UTC, datetime, timedelta

import pytest
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from flare.app.encryption.service import rotate_ring
from flare.app.settings import load_settings
from flare.app.startup import open_resources
from flare.app.webhooks import outbox
from flare.app.webhooks import service as webhooks
from flare.app.webhooks.schemas import Attempt, WebhookIn
from flare.app.webhooks.tables import Delivery
from flare.client import JobError
from tests.app.harness import ENV, assert_problem, make_key, stored_content, until
from tests.app.mocks import Agent, Receiver


def events(receiver, secret):
    return [Webhook(secret).verify(sent.body, sent.headers) for sent in receiver.requests]


def test_library_accepts_sets_verdicts_and_failures_and_others_hear_nothing(owner, party):
    with Receiver() as receiver, Receiver() as choosy, Receiver() as other, Agent() as agent:
        hook = owner.client.add_webhook(receiver.url)
        narrow = owner.client.add_webhook(choosy.url, events=["job.failed"])
        bystander = party()
        theirs = bystander.client.add_webhook(other.url)
        objects = owner.make_claim()
        suspect = owner.client.add_remote_suspect(agent.url, env=ENV, settings={"query_budget": 1})
        with pytest.raises(JobError):
            owner.verify(objects["fingerprint-sets"], suspect)
        until(lambda: len(receiver.requests) == 4 and choosy.requests)
    data = {event["type"]: event["data"] for event in events(receiver, hook["secret"])}
    assert data["fingerprint_set.completed"]["set_id"] == objects["fingerprint-sets"]["id"]
    assert data["signing_key.added"]["replaces"] is None
    assert data["verification.completed"]["verdict"] == "match"
    assert "query budget" in data["job.failed"]["error"]["detail"]
    assert [sent["event"] for sent in owner.client.list_deliveries(narrow["id"])] == ["job.failed"]
    assert not list(bystander.client.list_deliveries(theirs["id"]))
    with pytest.raises(WebhookVerificationError):
        events(receiver, narrow["secret"])


def test_receiver_that_is_down_loses_nothing_and_redelivery_keeps_the_id(owner):
    def latest():
        return next(owner.client.list_deliveries(hook["id"]))

    with Receiver() as receiver:
        receiver.status = 500
        hook = owner.client.add_webhook(receiver.url)
        queued = owner.client.send_test_event(hook["id"])
        until(lambda: latest()["attempts"])
        receiver.status = 204
        until(lambda: latest()["state"] == "delivered")
        attempts = latest()["attempts"]
        assert (attempts[0]["status"], attempts[-1]["status"]) == (500, 204)
        owner.client.redeliver(hook["id"], queued["id"])
        until(lambda: len(latest()["attempts"]) > len(attempts))
    assert {sent.headers["webhook-id"] for sent in receiver.requests} == {queued["id"]}
    owner.client.remove_webhook(hook["id"])
    assert_problem(owner.http.get(f"/v1/webhooks/{hook['id']}/deliveries"), 404)


def test_secret_is_shown_once_and_both_sign_after_a_rotation(service, owner):
    with Receiver() as receiver:
        request = {"json": {"url": receiver.url}, "headers": {"Idempotency-Key": "hook"}}
        old, again = (owner.http.post("/v1/webhooks", **request).json() for _ in range(2))
        new = owner.client.rotate_webhook_secret(old["id"])
        owner.client.send_test_event(old["id"])
        until(lambda: receiver.requests)
    assert again["secret"] is None
    assert old["secret"] != new["secret"]
    assert events(receiver, old["secret"]) == events(receiver, new["secret"])
    stored = stored_content(service.resources)
    assert b"whsec_" not in stored + owner.http.get("/v1/webhooks").content


def test_pauses_grow_and_secrets_outlive_a_new_encryption_key(backend, tmp_path):
    settings, now = load_settings(tmp_path, **backend()), datetime.now(UTC)
    with open_resources(settings, sets_up=True) as resources:
        account = {"account_id": make_key(resources).account.id}
        with resources.database.writing() as db:
            hook = webhooks.add_webhook(db, resources.ring, WebhookIn(url="unused"), **account)
            webhooks.rotate_secret(db, resources.ring, hook.id, **account)
            delivery_id = webhooks.send_test(db, hook.id, **account).id
        rotate_ring(resources.database, settings)
    now += timedelta(minutes=1)
    pauses, signatures = [], []
    with open_resources(settings, clock=lambda: now) as resources:
        while True:
            with resources.database.writing() as db:
                signed = outbox.take_next(db, resources.ring, hold_seconds=1)
                assert outbox.take_next(db, resources.ring, hold_seconds=1) is None
                signatures.append(len(signed.headers["webhook-signature"].split()))
                failed = Attempt(time=now, status=None, fault="down")
                outbox.record_attempt(db, delivery_id, failed, first_pause_seconds=5)
                delivery = db.get(Delivery, delivery_id)
            if delivery.due_at is None:
                break
            pauses.append((delivery.due_at - now).total_seconds())
            now = delivery.due_at
    assert pauses == [5, 20, 80, 320, 1280, 5120, 20480, 81920, 86400, 86400, 86400]
    assert (delivery.state, signatures[0], signatures[-1]) == ("failed", 2, 1)


def test_a_damaged_secret_holds_up_no_other_delivery(resources):
    account = {"account_id": make_key(resources).account.id}
    for url in ("damaged", "sound"):
        with resources.database.writing() as db:
            hook = webhooks.add_webhook(db, resources.ring, WebhookIn(url=url), **account)
            delivery = webhooks.send_test(db, hook.id, **account)
            if url == "damaged":
                delivery.webhook.sealed_secret = delivery.webhook.sealed_secret[:-1]
    with resources.database.writing() as db:
        first, second = (outbox.take_next(db, resources.ring, hold_seconds=9) for _ in range(2))
    assert (first, second.url) == (None, "sound")
