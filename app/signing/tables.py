from typing import Self

from sqlalchemy import Index, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from flare.app.accounts.tables import Account
from flare.app.log.tables import Position
from flare.app.records import Base, Owned
from flare.app.sealing import KeyRing
from flare.evidence.keys import PrivateKey, key_id, parse_private_key, private_pem


class ServiceKey(Base):
    """The private half of the key in use. A replaced key is deleted."""

    __tablename__ = "service_keys"

    key_id: Mapped[str] = mapped_column(String(64), primary_key=True)
    sealed: Mapped[bytes]

    @classmethod
    def sealing(cls, key: PrivateKey, ring: KeyRing) -> Self:
        row = cls(key_id=key_id(key))
        row.sealed = ring.seal(private_pem(key), context=row.context)
        return row

    @property
    def context(self) -> str:
        return f"The service's key {self.key_id}"

    def unseal(self, ring: KeyRing) -> PrivateKey:
        return parse_private_key(ring.unseal(self.sealed, context=self.context))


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
