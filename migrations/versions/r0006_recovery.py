"""The installation's id, its backups and restores, and what a restore puts on hold."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    op.create_table(
        "installation",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("changed_at", time, nullable=False),
        sa.Column("rotated_at", time),
    )
    op.create_table(
        "backups",
        sa.Column("time", time, primary_key=True),
        sa.Column("folder", sa.String(), primary_key=True),
    )
    op.create_table(
        "restores",
        sa.Column("time", time, primary_key=True),
        sa.Column("size", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
    )
    for table in "policies", "suspects", "webhooks":
        op.add_column(table, sa.Column("held_at", time))
    # SQLite's integers have 64 bits already.
    if op.get_bind().dialect.name != "sqlite":
        op.alter_column("fingerprint_sets", "generation", type_=sa.BigInteger())
