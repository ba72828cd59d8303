"""Remote suspects on the first default budget get the one that `keyed/2` needs."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    suspects = sa.table("suspects", sa.column("id"), sa.column("endpoint", sa.JSON))
    for suspect_id, endpoint in op.get_bind().execute(sa.select(suspects)).all():
        if endpoint and endpoint["query_budget"] == 2000:
            raised = endpoint | {"query_budget": 10_000}
            op.execute(suspects.update().filter_by(id=suspect_id).values(endpoint=raised))
