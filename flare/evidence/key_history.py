"""Which key could sign at which place in the log. Log order decides; clocks play no part."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from flare.evidence.checkpoint import Checkpoint
from flare.evidence.entries import Logged
from flare.evidence.envelope import Envelope, verify_envelope
from flare.evidence.errors import BindingError, KeyUseError
from flare.evidence.keys import PublicKey
from flare.evidence.statements import KeyEvent, Statement

_S = TypeVar("_S", bound=Statement)


@dataclass
class KeyLife:
    """The log indexes of a key's events."""

    key: PublicKey
    added: int
    replaced: int | None = None
    revoked: int | None = None


@dataclass
class _History:
    service: str
    owner: str | None
    lives: dict[str, KeyLife] = field(default_factory=dict)
    last_index: int = -1

    def usable(self, key_id: str, *, index: int) -> PublicKey:
        """The key, if it may sign the entry at `index`."""
        life = self._life(key_id)
        if index <= life.added:
            raise KeyUseError(f"Key {key_id} was only added at log entry {life.added}.")
        for fate, since in (("revoked", life.revoked), ("replaced", life.replaced)):
            if since is not None and since < index:
                raise KeyUseError(f"Key {key_id} was {fate} at log entry {since}.")
        return life.key

    def require_service(self, service: str) -> None:
        if service != self.service:
            raise BindingError(f"This was made for the service {service!r}, not {self.service!r}.")

    def require_owner(self, owner: str | None) -> None:
        if owner != self.owner:
            raise BindingError(f"This was made for {_party(owner)}, not {_party(self.owner)}.")

    def _life(self, key_id: str) -> KeyLife:
        if key_id not in self.lives:
            raise KeyUseError(f"Key {key_id} is not a key of {_party(self.owner)}.")
        return self.lives[key_id]

    def _apply(self, logged: Logged, event: KeyEvent, service_keys: "ServiceKeys") -> None:
        self.require_service(event.service)
        self.require_owner(event.owner)
        index, envelope = logged.index, logged.envelope
        if index <= self.last_index:
            raise KeyUseError("The key events are not in the log's order.")
        if event.action == "revoked":
            verify_envelope(envelope, service_keys.key_at(index))
            life = self._life(event.key_id)
            if life.revoked is not None:
                raise KeyUseError(f"Key {event.key_id} was already revoked.")
            life.revoked = index
        else:
            if event.key_id in self.lives:
                raise KeyUseError(f"Key {event.key_id} was added before. Make a new key.")
            if event.replaces is None:
                verify_envelope(envelope, event.key)
            else:
                verify_envelope(envelope, self.usable(event.replaces, index=index), event.key)
                self.lives[event.replaces].replaced = index
            self.lives[event.key_id] = KeyLife(event.key, added=index)
        self.last_index = index


class ServiceKeys(_History):
    """The service's chain of keys, checked link by link. One key is in use at a time.

    A valid chain is anybody's to make: the caller must also find a key that it trusts in it.
    """

    def __init__(self, events: Iterable[Logged]) -> None:
        chain = list(events)
        first = KeyEvent.read(chain[0].envelope) if chain else None
        if first is None or first.action != "added" or chain[0].index != 0:
            raise KeyUseError("The log's first entry must add the service's first key.")
        if not first.service.endswith(f"/{first.key_id}"):
            raise BindingError("The service's identity does not end in the id of its first key.")
        super().__init__(first.service, None)
        for logged in chain:
            self.apply(logged)

    def apply(self, logged: Logged) -> None:
        """Take in one more event, or raise with the cause and change nothing."""
        event = KeyEvent.read(logged.envelope)
        if self.lives and event.action == "added":
            raise KeyUseError("The service has one key at a time. Rotate it.")
        if event.action == "revoked" and event.key == self.key_at(logged.index):
            raise KeyUseError("The service's key is still in use. Rotate it, then revoke it.")
        self._apply(logged, event, self)

    def key_at(self, index: int) -> PublicKey:
        """The key that signs the entry at `index`, and the checkpoint of that size."""
        earlier = [life.key for life in self.lives.values() if life.added < index]
        if not earlier:
            raise KeyUseError(f"The service had no key before log entry {index}.")
        return earlier[-1]

    def verify_statement(self, kind: type[_S], envelope: Envelope, *, index: int) -> _S:
        verify_envelope(envelope, self.key_at(index))
        statement = kind.read(envelope)
        self.require_service(statement.service)
        return statement

    def verify_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.require_service(checkpoint.origin)
        checkpoint.verify(self.key_at(checkpoint.size))


class OwnerKeys(_History):
    """One owner's keys. Several may be in use at once."""

    def __init__(self, events: Iterable[Logged], *, owner: str, service_keys: ServiceKeys) -> None:
        super().__init__(service_keys.service, owner)
        self._service_keys = service_keys
        for logged in events:
            self.apply(logged)

    def apply(self, logged: Logged) -> None:
        """Take in one more event, or raise with the cause and change nothing."""
        self._apply(logged, KeyEvent.read(logged.envelope), self._service_keys)


def _party(owner: str | None) -> str:
    return "the service" if owner is None else f"the owner {owner!r}"
