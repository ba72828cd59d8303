from sqlalchemy import Index

from app.records import Owned
from app.uploads.tables import FileColumns


class Suspect(FileColumns, Owned):
    """`account_id` is the party who supplied it."""

    __tablename__ = "suspects"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "suspect"
