"""Jobs' turns, files' readings, sizes for the storage limit, and indexes for long lists."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for table, column in (
        ("jobs", "turn"),
        ("fingerprint_sets", "size_bytes"),
        ("verifications", "size_bytes"),
    ):
        op.add_column(table, sa.Column(column, sa.BigInteger(), nullable=False, server_default="0"))
    for table in "policies", "pool_agents", "suspects":
        op.add_column(table, sa.Column("reading", sa.JSON()))
    op.drop_index("ix_jobs_state_lane_id", "jobs")
    op.drop_index("ix_cases_judge_id", "cases")
    op.drop_index("ix_cases_accused_id", "cases")
    for table, *columns in (
        ("jobs", "state", "lane", "turn", "id"),
        ("jobs", "account_id", "state"),
        ("jobs", "kind", "id"),
        ("cases", "judge_id", "id"),
        ("cases", "accused_id", "id"),
        ("cases", "state", "id"),
        ("case_rulings", "account_id", "case_id"),
    ):
        op.create_index(f"ix_{table}_{'_'.join(columns)}", table, columns)
