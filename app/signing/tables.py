from sqlalchemy import Index, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from flare.app.accounts.tables import Account
from flare.app.records import Owned, Position


class SigningKey(Owned):
    """An owner's public key, for listing. Whether it may sign is read from the log itself."""

    __tablename__ = "signing_keys"
    __table_args__ = (Index(None, "account_id", "id"),)
    noun = "signing key"

    key_id: Mapped[str] = mapped_column(String(64), unique=True)
    public_key: Mapped[bytes]
    added: Mapped[int] = mapped_column(Position)
    replaced: Mapped[int | None] = mapped_column(Position)
    revoked: Mapped[int | None] = mapped_column(Position)

    account: Mapped[Account] = relationship()
