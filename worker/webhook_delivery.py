"""Delivering webhooks, at least once each."""

from flare.app.outbound.addresses import AddressError
from flare.app.resources import Resources
from flare.app.webhooks import outbox
from flare.app.webhooks.schemas import Attempt
from flare.transport import NoReplyError

_SPARE_SECONDS = 5


def deliver_next(resources: Resources) -> bool:
    """Make one attempt at the delivery that is longest due. False if none is."""
    database, settings = resources.database, resources.settings
    with database.reading() as db:
        if outbox.next_due(db) is None:
            return False
    with database.writing() as db:
        hold_seconds = settings.outbound_seconds + _SPARE_SECONDS
        signed = outbox.take_next(db, resources.ring, hold_seconds=hold_seconds)
    if signed is None:
        return False
    status, fault = _post(resources, signed)
    with database.writing() as db:
        attempt = Attempt(time=db.now, status=status, fault=fault)
        pause = settings.webhook_retry_seconds
        outbox.record_attempt(db, signed.delivery_id, attempt, first_pause_seconds=pause)
    return True


def _post(resources: Resources, signed: outbox.SignedDelivery) -> tuple[int | None, str | None]:
    try:
        with resources.outbound.open(signed.url, signed.headers) as connection:
            reply = connection.post(signed.body, reads_body=False)
    except AddressError as error:
        return None, str(error)
    except NoReplyError as error:
        return None, f"The receiver {error}."
    return reply.status, None if reply.is_success else f"The receiver answered {reply.status}."
