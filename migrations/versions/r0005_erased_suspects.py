"""When a suspect was erased."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("suspects", sa.Column("erased_at", sa.DateTime(timezone=True)))
