from collections.abc import Iterator
from pathlib import Path

from flare.client._session import FilePath, Session
from flare.client._transport import segment
from flare.client.types import FingerprintSet, KeptRegistration, Registration
from flare.evidence.errors import FormatError
from flare.evidence.files import read_file
from flare.evidence.kit import Kit


class Registrations(Session):
    def register_set(self, set_id: str) -> KeptRegistration:
        """Sign for a finished set, and keep the receipt. `wait` does this by itself."""
        return self._signer.register_set(self._get("/fingerprint-sets", set_id))

    def register_kit(self, kit: FilePath) -> KeptRegistration:
        """Register a file from `flare fingerprint`. Only digests and a commitment are sent."""
        return self._signer.register_kit(_read_kit(kit))

    def reveal(self, registration_id: str, kit: FilePath, policy_id: str) -> FingerprintSet:
        """Send the kit itself. The reply is a set, which is usable once its `job` has succeeded."""
        path, content = f"/registrations/{segment(registration_id)}/reveal", _read_kit(kit)
        query = {"policy_id": policy_id}
        return self._transport.send("POST", path, query=query, body=content.model_dump())

    def get_registration(self, registration_id: str) -> Registration:
        return self._get("/registrations", registration_id)

    def list_registrations(self) -> Iterator[Registration]:
        return self._transport.pages("/registrations")


def _read_kit(path: FilePath) -> Kit:
    try:
        return Kit.from_bytes(read_file(Path(path)))
    except FormatError as error:
        raise FormatError(f"{path} is not a kit from `flare fingerprint`. {error}") from error
