from sqlalchemy import Index
from sqlalchemy.orm import Mapped

from flare.app.holds import Erasable
from flare.app.jobs.tables import MadeByJob
from flare.app.records import Json
from flare.app.uploads.tables import FileColumns


class PolicyRow(FileColumns, MadeByJob, Erasable):
    __tablename__ = "policies"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "policy"

    play: Mapped[Json | None]
