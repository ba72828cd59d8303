from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path

from flare.client._home import Home, default_home
from flare.client._log import run_audit
from flare.client._signer import Signer
from flare.client._transport import Json, Transport, segment
from flare.evidence.errors import FormatError
from flare.evidence.files import read_file
from flare.evidence.keys import load_public_key
from flare.evidence.kit import Kit

_Path = str | PathLike[str]


class EvidenceCalls:
    """The part of `Client` that concerns signatures, the log and bundles."""

    def __init__(
        self, server: str, api_key: str | None = None, *, home: _Path | None = None
    ) -> None:
        self._transport = Transport(server, api_key)
        self._chosen_home = home

    def register_set(self, set_id: str) -> Json:
        """Sign for a finished set, and keep the receipt. `wait` does this by itself."""
        return self._signer.register_set(self._get("/fingerprint-sets", set_id))

    def register_kit(self, kit: _Path) -> Json:
        """Register a file from `flare fingerprint`. Only digests and a commitment are sent."""
        return self._signer.register_kit(_read_kit(kit))

    def reveal(self, registration_id: str, kit: _Path, policy_id: str) -> Json:
        """Send the kit itself. The reply is a set, which is usable once its `job` has succeeded."""
        path, content = f"/registrations/{segment(registration_id)}/reveal", _read_kit(kit)
        query = {"policy_id": policy_id}
        return self._transport.send("POST", path, query=query, body=content.model_dump())

    def get_registration(self, registration_id: str) -> Json:
        return self._get("/registrations", registration_id)

    def list_registrations(self) -> Iterator[Json]:
        return self._transport.pages("/registrations")

    def list_signing_keys(self) -> Iterator[Json]:
        return self._transport.pages("/signing-keys")

    def list_unseen_signing_keys(self) -> list[Json]:
        """The account's keys that this machine does not hold. Each is given only once."""
        return [key for key in self.list_signing_keys() if self._home.note_key(key["key_id"])]

    def add_signing_key(self) -> Json:
        """Give this machine a key of its own, unless it holds one in use. The owner is told."""
        return self._signer.add()

    def rotate_signing_key(self) -> Json:
        """Replace this machine's key with a new one, in a statement that both sign."""
        return self._signer.rotate()

    def revoke_signing_key(self, key_id: str) -> Json:
        """The key itself is not needed. `add_signing_key` makes a new one."""
        return self._transport.send("POST", f"/signing-keys/{segment(key_id)}/revoke")

    def get_bundle(self, verification_id: str) -> bytes:
        return self._transport.fetch(f"/verifications/{segment(verification_id)}/bundle")

    def get_transcript(self, verification_id: str) -> bytes:
        """It holds the masks' targets, so show it to nobody but a judge."""
        return self._transport.fetch(f"/verifications/{segment(verification_id)}/transcript")

    def get_log(self) -> Json:
        """The service's identity, its `public_key` in PEM, and the log's size. Needs no key."""
        return self._transport.send("GET", "/log")

    def audit_log(self, *, state: _Path | None = None, key: _Path | None = None) -> Json:
        """Check the whole log against the last audit and the kept receipts. Needs no key.

        Raises AuditError. `state` is the file that holds the last audit, and `key` a public key
        that the service must have had.
        """
        file = self._home.audit_file(self._transport.server) if state is None else Path(state)
        trusted = None if key is None else load_public_key(Path(key))
        return run_audit(self._transport, self._home, file, trusted)

    @cached_property
    def _home(self) -> Home:
        return Home(default_home() if self._chosen_home is None else Path(self._chosen_home))

    @cached_property
    def _signer(self) -> Signer:
        return Signer(self._transport, self._home)

    def _register_if_due(self, set_id: str) -> None:
        fingerprints = self._get("/fingerprint-sets", set_id)
        if fingerprints["summary"] and fingerprints["registration_id"] is None:
            self._signer.register_set(fingerprints)

    def _get(self, path: str, object_id: str) -> Json:
        return self._transport.send("GET", f"{path}/{segment(object_id)}")


def _read_kit(path: _Path) -> Kit:
    try:
        return Kit.from_bytes(read_file(Path(path)))
    except FormatError as error:
        raise FormatError(f"{path} is not a kit from `flare fingerprint`. {error}") from error
