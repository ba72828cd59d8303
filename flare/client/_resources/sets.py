from collections.abc import Iterator

from flare.client._session import Session
from flare.client._transport import segment
from flare.client.types import FingerprintSet


class Sets(Session):
    def create_set(self, policy_id: str, *, method: str = "keyed") -> FingerprintSet:
        """Ask for a fingerprint set. Its `summary` is set once its `job` has succeeded."""
        body = {"policy_id": policy_id, "method": method}
        return self._transport.send("POST", "/fingerprint-sets", body=body)

    def renew_set(self, set_id: str) -> FingerprintSet:
        """Ask for a new set from the same secret key. It inherits the registration."""
        self._register_if_due(set_id)
        return self._transport.send("POST", f"/fingerprint-sets/{segment(set_id)}/renew")

    def get_set(self, set_id: str) -> FingerprintSet:
        return self._get("/fingerprint-sets", set_id)

    def list_sets(self) -> Iterator[FingerprintSet]:
        return self._transport.pages("/fingerprint-sets")
