"""Cases, webhooks, dashboard sessions, and blobs that await deletion."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_POSITION = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    _create_cases()
    _create_webhooks()
    op.create_table("doomed_blobs", sa.Column("sha256", sa.String(64), primary_key=True))
    op.create_table(
        "dashboard_sessions",
        sa.Column("sha256", sa.String(64), primary_key=True),
        _link("key_id", "api_keys", nullable=False),
        sa.Column("ends_at", _TIME, nullable=False, index=True),
    )


def _create_cases() -> None:
    op.create_table(
        "cases",
        *_owned(),
        sa.Column("title", sa.String(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        _link("set_id", "fingerprint_sets", nullable=False, index=True),
        _link("suspect_id", "suspects", nullable=False),
        _link("judge_id", "accounts", index=True),
        _link("accused_id", "accounts", index=True),
        sa.Column("invitation_sha256", sa.String(64), unique=True),
        sa.Column("invitation_ends_at", _TIME),
        _link("offered_id", "suspects"),
        _link("counter_set_id", "fingerprint_sets", index=True),
        sa.Column("accepted_seen_at", _TIME),
        sa.Column("appeal_ends_at", _TIME),
        sa.Index("ix_cases_account_id_id", "account_id", "id"),
    )
    op.create_table(
        "case_filings",
        *_owned(),
        _link("case_id", "cases", nullable=False, index=True),
        sa.Column("step", sa.String(32), nullable=False),
        sa.Column("text", sa.Text()),
    )
    op.create_table(
        "case_verifications",
        _link("verification_id", "verifications", primary_key=True),
        _link("case_id", "cases", nullable=False, index=True),
        sa.Column("direction", sa.String(32), nullable=False),
    )
    op.create_table(
        "case_rulings",
        *_owned(),
        _link("case_id", "cases", nullable=False, index=True),
        sa.Column("position", _POSITION, sa.ForeignKey("log_entries.position"), nullable=False),
    )


def _create_webhooks() -> None:
    op.create_table(
        "webhooks",
        *_owned(),
        sa.Column("url", sa.String(), nullable=False),
        sa.Column("events", sa.JSON(), nullable=False),
        sa.Column("sealed_secret", sa.LargeBinary(), nullable=False),
        sa.Column("sealed_old_secret", sa.LargeBinary()),
        sa.Column("old_secret_ends_at", _TIME),
        sa.Index("ix_webhooks_account_id_id", "account_id", "id"),
    )
    op.create_table(
        "webhook_deliveries",
        *_owned(),
        _link("webhook_id", "webhooks", nullable=False),
        sa.Column("event", sa.String(32), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("due_at", _TIME, index=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.JSON(), nullable=False),
        sa.Index("ix_webhook_deliveries_webhook_id_id", "webhook_id", "id"),
    )


def _owned() -> list[sa.Column[Any]]:
    return [
        sa.Column("id", sa.String(40), primary_key=True),
        sa.Column("created_at", _TIME, nullable=False),
        _link("account_id", "accounts", nullable=False),
    ]


def _link(name: str, table: str, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, sa.String(40), sa.ForeignKey(f"{table}.id"), **options)
