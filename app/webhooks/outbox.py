"""Events are written in the transaction of what they report, and leave from here afterwards."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from sqlalchemy import select
from standardwebhooks.webhooks import Webhook as Signer

from flare.app.database import Db
from flare.app.records import Json, new_id
from flare.app.sealing import KeyRing
from flare.app.webhooks.schemas import Attempt
from flare.app.webhooks.tables import Delivery, DeliveryState, Event, Webhook
from flare.evidence.errors import SealError
from flare.evidence.records import format_time

_MAX_FAILURES = 12
_LONGEST_PAUSE_SECONDS = 24 * 3600
_KEPT_ATTEMPTS = 50


@dataclass(frozen=True)
class SignedDelivery:
    delivery_id: str
    url: str = field(repr=False)
    headers: dict[str, str]
    body: bytes


def emit(db: Db, event: Event, data: Json, *, to: Iterable[str | None]) -> None:
    """`to` holds account ids."""
    for webhook in db.scalars(select(Webhook).where(Webhook.account_id.in_(set(to) - {None}))):
        if event in webhook.events:
            enqueue(db, webhook, event, data)


def enqueue(db: Db, webhook: Webhook, event: Event, data: Json) -> Delivery:
    delivery = Delivery(
        id=new_id("msg"),
        created_at=db.now,
        account_id=webhook.account_id,
        webhook=webhook,
        event=event,
        body=json.dumps({"type": event, "timestamp": format_time(db.now), "data": data}),
        attempts=[],
    )
    make_due(db, delivery)
    db.add(delivery)
    return delivery


def make_due(db: Db, delivery: Delivery) -> None:
    delivery.state, delivery.due_at, delivery.failures = DeliveryState.PENDING, db.now, 0


def next_due(db: Db) -> Delivery | None:
    due = select(Delivery).where(Delivery.due_at <= db.now).order_by(Delivery.due_at)
    return db.scalar(due.limit(1))


def take_next(db: Db, ring: KeyRing, *, hold_seconds: float) -> SignedDelivery | None:
    """Sign the delivery that is longest due. If no attempt is recorded, it falls due again."""
    if (delivery := next_due(db)) is None:
        return None
    delivery.due_at, webhook = db.now + timedelta(seconds=hold_seconds), delivery.webhook

    def fail(fault: str) -> None:
        """Left due, it would stay first in the queue, and hold up every other delivery."""
        failed = Attempt(time=db.now, status=None, fault=fault)
        record_attempt(db, delivery.id, failed, first_pause_seconds=hold_seconds)

    if webhook.held_at:
        fail("The service was restored from a backup. Rotate the webhook's secret to resume.")
        return None
    sealed = [webhook.sealed_secret]
    if webhook.sealed_old_secret and (webhook.old_secret_ends_at or db.now) > db.now:
        sealed.append(webhook.sealed_old_secret)
    try:
        signers = [Signer(ring.unseal(one, context=webhook.context).decode()) for one in sealed]
    except SealError:
        fail("The webhook's secret is damaged. Remove the webhook, and add it again.")
        return None
    headers = {
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(db.now.timestamp())),
        "webhook-signature": " ".join(s.sign(delivery.id, db.now, delivery.body) for s in signers),
    }
    return SignedDelivery(delivery.id, webhook.url, headers, delivery.body.encode())


def record_attempt(
    db: Db, delivery_id: str, attempt: Attempt, *, first_pause_seconds: float
) -> None:
    """Each pause is four times the last, up to a day."""
    delivery = db.get(Delivery, delivery_id)
    if delivery is None:
        return
    delivery.attempts = [*delivery.attempts, attempt.model_dump(mode="json")][-_KEPT_ATTEMPTS:]
    if attempt.fault is None:
        delivery.state, delivery.due_at = DeliveryState.DELIVERED, None
    elif delivery.state is DeliveryState.PENDING:
        pause = min(first_pause_seconds * 4**delivery.failures, _LONGEST_PAUSE_SECONDS)
        delivery.failures, delivery.due_at = delivery.failures + 1, db.now + timedelta(0, pause)
        if delivery.failures >= _MAX_FAILURES:
            delivery.state, delivery.due_at = DeliveryState.FAILED, None
