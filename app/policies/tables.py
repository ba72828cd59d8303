from sqlalchemy import Index
from sqlalchemy.orm import Mapped

from app.jobs.tables import MadeByJob
from app.records import Json, Owned
from app.uploads.tables import FileColumns


class PolicyRow(FileColumns, MadeByJob, Owned):
    __tablename__ = "policies"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "policy"

    play: Mapped[Json | None]
