from fastapi import APIRouter
from sqlalchemy import select

from flare.app.accounts.callers import Caller, Owner
from flare.app.accounts.idempotency import Idempotent
from flare.app.http.dependencies import Shared
from flare.app.http.pages import Page, Paging, owned_page, page_of
from flare.app.http.schemas import Id
from flare.app.records import get_owned
from flare.app.webhooks import service
from flare.app.webhooks.schemas import DeliveryOut, SecretOut, WebhookIn, WebhookOut
from flare.app.webhooks.tables import Delivery, Webhook

router = APIRouter(prefix="/webhooks", tags=["webhooks"])


@router.post("", status_code=201)
def add_webhook(
    owner: Owner, wanted: WebhookIn, idempotent: Idempotent, shared: Shared
) -> SecretOut:
    """Have events posted to an address, signed as Standard Webhooks. Keep the `secret`."""
    shared.outbound.check(wanted.url)
    return idempotent.write(
        SecretOut,
        lambda db: service.add_webhook(db, shared.ring, wanted, account_id=owner.id),
        body=wanted,
        withhold={"secret"},
    )


@router.get("")
def list_webhooks(caller: Caller, paging: Paging, shared: Shared) -> Page[WebhookOut]:
    """Your webhooks, without their secrets."""
    with shared.database.reading() as db:
        return owned_page(db, Webhook, paging, WebhookOut, account_id=caller.id)


@router.get("/{webhook_id}")
def get_webhook(caller: Caller, webhook_id: Id, shared: Shared) -> WebhookOut:
    """One webhook."""
    with shared.database.reading() as db:
        return WebhookOut.model_validate(get_owned(db, Webhook, webhook_id, account_id=caller.id))


@router.delete("/{webhook_id}", status_code=204)
def remove_webhook(caller: Caller, webhook_id: Id, shared: Shared) -> None:
    """Remove a webhook, with its history and whatever it has not yet delivered."""
    with shared.database.writing() as db:
        service.remove_webhook(db, webhook_id, account_id=caller.id)


@router.post("/{webhook_id}/rotate")
def rotate_webhook_secret(
    caller: Caller, webhook_id: Id, idempotent: Idempotent, shared: Shared
) -> SecretOut:
    """Get a new secret. The previous one also signs for 24 hours."""
    return idempotent.write(
        SecretOut,
        lambda db: service.rotate_secret(db, shared.ring, webhook_id, account_id=caller.id),
        withhold={"secret"},
    )


@router.post("/{webhook_id}/test", status_code=202)
def send_test_event(caller: Caller, webhook_id: Id, idempotent: Idempotent) -> DeliveryOut:
    """Queue a `webhook.test` event."""
    return idempotent.write(
        DeliveryOut, lambda db: service.send_test(db, webhook_id, account_id=caller.id)
    )


@router.get("/{webhook_id}/deliveries")
def list_deliveries(
    caller: Caller, webhook_id: Id, paging: Paging, shared: Shared
) -> Page[DeliveryOut]:
    """What was sent, and how each attempt ended."""
    with shared.database.reading() as db:
        webhook = get_owned(db, Webhook, webhook_id, account_id=caller.id)
        history = select(Delivery).filter_by(webhook_id=webhook.id)
        return page_of(db, Delivery, history, paging, DeliveryOut)


@router.post("/{webhook_id}/deliveries/{delivery_id}/redeliver", status_code=202)
def redeliver(
    caller: Caller, webhook_id: Id, delivery_id: Id, idempotent: Idempotent
) -> DeliveryOut:
    """Send it again now, under the same `webhook-id`."""
    return idempotent.write(
        DeliveryOut, lambda db: service.redeliver(db, webhook_id, delivery_id, account_id=caller.id)
    )
