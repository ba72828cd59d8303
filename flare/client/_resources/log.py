from pathlib import Path

from flare.client._audit import run_audit
from flare.client._session import FilePath, Session
from flare.client.types import Log, LogAudit
from flare.evidence.keys import load_public_key


class PublicLog(Session):
    def get_log(self) -> Log:
        """The service's identity, its `public_key` in PEM, and the log's size. Needs no key."""
        return self._transport.send("GET", "/log")

    def audit_log(
        self,
        *,
        state: FilePath | None = None,
        key: FilePath | None = None,
        accept_restore: bool = False,
    ) -> LogAudit:
        """Check the whole log against the last audit and the kept receipts. Needs no key.

        Raises AuditError. `state` is the file that holds the last audit, and `key` a public key
        that the service must have had. `accept_restore` goes on from a log that a restore of the
        service cut, and keeps the earlier audit and the lost receipts.
        """
        file = self._home.audit_file(self._transport.server) if state is None else Path(state)
        trusted = None if key is None else load_public_key(Path(key))
        return run_audit(self._transport, self._home, file, trusted, accept_restore=accept_restore)
