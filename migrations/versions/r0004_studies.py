"""Robustness reports and experiments."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _create(
        "robustness_reports",
        sa.Column(
            "policy_id", sa.String(40), sa.ForeignKey("policies.id"), nullable=False, index=True
        ),
        sa.Column("size", sa.String(), nullable=False),
        sa.Column("outcomes", sa.JSON()),
        sa.Column("plot", sa.Text()),
    )
    _create("experiments", sa.Column("rows", sa.JSON()))


def _create(table: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        table,
        sa.Column("id", sa.String(40), primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(40), sa.ForeignKey("accounts.id"), nullable=False),
        sa.Column("job_id", sa.String(40), sa.ForeignKey("jobs.id"), nullable=False),
        *columns,
    )
    op.create_index(f"ix_{table}_account_id_id", table, ["account_id", "id"])
