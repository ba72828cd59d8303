"""Alembic runs this, on the connection and in the transaction of `Database.migrate`."""

from alembic import context

from flare.app.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
