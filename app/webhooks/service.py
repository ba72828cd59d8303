import base64
import secrets
from datetime import timedelta

from sqlalchemy import delete, func, select

from flare.app.database import Db
from flare.app.errors import ConflictError
from flare.app.records import get_owned, new_id, not_found
from flare.app.sealing import KeyRing
from flare.app.webhooks.outbox import enqueue, make_due
from flare.app.webhooks.schemas import SecretOut, WebhookIn
from flare.app.webhooks.tables import Delivery, Event, Webhook

_MAX_WEBHOOKS = 10
_OVERLAP = timedelta(hours=24)


def add_webhook(db: Db, ring: KeyRing, wanted: WebhookIn, *, account_id: str) -> SecretOut:
    """The caller has checked the address."""
    count = select(func.count()).select_from(Webhook).filter_by(account_id=account_id)
    if db.execute(count).scalar_one() >= _MAX_WEBHOOKS:
        raise ConflictError(f"An account has at most {_MAX_WEBHOOKS} webhooks. Remove one first.")
    webhook = Webhook(
        id=new_id("whk"),
        created_at=db.now,
        account_id=account_id,
        url=wanted.url,
        events=list(dict.fromkeys(event.value for event in wanted.events)),
    )
    shown = _with_new_secret(webhook, ring)
    db.add(webhook)
    return shown


def rotate_secret(db: Db, ring: KeyRing, webhook_id: str, *, account_id: str) -> SecretOut:
    """Both secrets sign for a while, so that the receiver can change over without a gap."""
    webhook = get_owned(db, Webhook, webhook_id, account_id=account_id)
    # The secret of a held webhook may be one that its owner had replaced for a leak.
    old = (None, None) if webhook.held_at else (webhook.sealed_secret, db.now + _OVERLAP)
    webhook.sealed_old_secret, webhook.old_secret_ends_at = old
    webhook.held_at, db.is_irreversible = None, True
    return _with_new_secret(webhook, ring)


def remove_webhook(db: Db, webhook_id: str, *, account_id: str) -> None:
    webhook = get_owned(db, Webhook, webhook_id, account_id=account_id)
    db.execute(delete(Delivery).filter_by(webhook_id=webhook.id))
    db.delete(webhook)
    db.is_irreversible = True


def send_test(db: Db, webhook_id: str, *, account_id: str) -> Delivery:
    webhook = get_owned(db, Webhook, webhook_id, account_id=account_id)
    return enqueue(db, webhook, Event.TEST, {"webhook_id": webhook.id})


def redeliver(db: Db, webhook_id: str, delivery_id: str, *, account_id: str) -> Delivery:
    delivery = get_owned(db, Delivery, delivery_id, account_id=account_id)
    if delivery.webhook_id != webhook_id:
        raise not_found(Delivery)
    make_due(db, delivery)
    return delivery


def reseal_secrets(db: Db, ring: KeyRing) -> None:
    for webhook in db.scalars(select(Webhook)):
        webhook.sealed_secret = ring.reseal(webhook.sealed_secret, context=webhook.context)
        if old := webhook.sealed_old_secret:
            webhook.sealed_old_secret = ring.reseal(old, context=webhook.context)


def _with_new_secret(webhook: Webhook, ring: KeyRing) -> SecretOut:
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    webhook.sealed_secret = ring.seal(secret.encode(), context=webhook.context)
    return SecretOut.model_validate(webhook).model_copy(update={"secret": secret})
