from datetime import datetime
from enum import StrEnum

from sqlalchemy import JSON, ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from flare.app.records import Json, Owned


class Event(StrEnum):
    VERDICT = "verification.completed"
    RULING = "case.ruled"
    SET = "fingerprint_set.completed"
    JOB_FAILED = "job.failed"
    SIGNING_KEY_ADDED = "signing_key.added"
    TEST = "webhook.test"


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Webhook(Owned):
    """Its secrets are sealed under the key ring."""

    __tablename__ = "webhooks"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "webhook"

    url: Mapped[str]
    events: Mapped[list[str]]
    sealed_secret: Mapped[bytes]
    sealed_old_secret: Mapped[bytes | None]
    old_secret_ends_at: Mapped[datetime | None]
    held_at: Mapped[datetime | None]
    """Set by a restore, until its owner rotates its secret."""

    @property
    def context(self) -> str:
        return f"The secret of {self.id}"


class Delivery(Owned):
    """The outbox. Its id is the `webhook-id`, which stays the same on every attempt."""

    __tablename__ = "webhook_deliveries"
    __table_args__ = (Index(None, "webhook_id", "id"),)
    noun = "delivery"

    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id"))
    event: Mapped[Event]
    body: Mapped[str] = mapped_column(Text)
    state: Mapped[DeliveryState]
    due_at: Mapped[datetime | None] = mapped_column(index=True)
    """Null unless pending. A sender moves it ahead first, so a killed sender only delays it."""
    failures: Mapped[int]
    """Since it was last queued."""
    attempts: Mapped[list[Json]] = mapped_column(JSON)

    webhook: Mapped[Webhook] = relationship()
