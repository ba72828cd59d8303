from sqlalchemy import UniqueConstraint
from sqlalchemy.orm import Mapped

from flare.app.records import Record
from flare.app.uploads.tables import FileColumns
from flare.formats.pool import Role


class PoolAgent(FileColumns, Record):
    """An admitted agent. Those that ship in the package have no row."""

    __tablename__ = "pool_agents"
    __table_args__ = (UniqueConstraint("pool", "digest"),)
    noun = "added pool agent"

    pool: Mapped[str]
    """The profile's name, which spells out every changed setting."""
    role: Mapped[Role]
    parents: Mapped[list[str]]
    mean_return: Mapped[float]
    command: Mapped[str | None]
    """What trained it, if the service did."""
