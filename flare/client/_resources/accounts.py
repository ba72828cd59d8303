from collections.abc import Iterator

from flare.client._session import Session
from flare.client._transport import segment, with_secret
from flare.client.types import Account, ApiKey, NewApiKey


class Accounts(Session):
    def get_account(self) -> Account:
        return self._transport.send("GET", "/account")

    def create_key(self, *, name: str, role: str, account_id: str | None = None) -> NewApiKey:
        """For admins. The reply's `secret` is never shown again."""
        body = {"name": name, "role": role, "account_id": account_id}
        key = self._transport.send("POST", "/keys", body=body)
        return with_secret(key, "secret", remedy=f"Revoke {key['id']}, and try again.")

    def list_keys(self) -> Iterator[ApiKey]:
        """For admins."""
        return self._transport.pages("/keys")

    def revoke_key(self, key_id: str) -> ApiKey:
        """For admins."""
        return self._transport.send("POST", f"/keys/{segment(key_id)}/revoke")
