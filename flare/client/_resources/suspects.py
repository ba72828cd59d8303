from collections.abc import Iterator, Mapping

from flare.client._session import Session
from flare.client._transport import segment
from flare.client._uploads import Settings, task_query, upload
from flare.client.types import Suspect
from flare.progress import Progress, silent


class Suspects(Session):
    def add_suspect(
        self,
        file: object,
        *,
        env: str,
        profile: Settings = None,
        read: Settings = None,
        name: str | None = None,
        progress: Progress = silent,
    ) -> Suspect:
        data, query = upload(file, env, profile, read, name)
        return self._transport.send("POST", "/suspects", query=query, file=data, progress=progress)

    def add_remote_suspect(
        self,
        url: str,
        *,
        env: str,
        profile: Settings = None,
        name: str | None = None,
        credentials: Mapping[str, str] | None = None,
        settings: Settings = None,
    ) -> Suspect:
        """`credentials` are headers. `settings` are the endpoint's, such as `protocol`."""
        body = {
            **task_query(env, profile),
            "name": name,
            "credentials": dict(credentials or {}),
            "endpoint": {**(settings or {}), "url": url},
        }
        return self._transport.send("POST", "/suspects/remote", body=body)

    def get_suspect(self, suspect_id: str) -> Suspect:
        return self._get("/suspects", suspect_id)

    def list_suspects(self) -> Iterator[Suspect]:
        return self._transport.pages("/suspects")

    def erase_suspect(self, suspect_id: str) -> None:
        """Delete its file or credentials for good. Findings and their evidence stay."""
        self._transport.send("DELETE", f"/suspects/{segment(suspect_id)}")

    def confirm_suspect(self, suspect_id: str) -> Suspect:
        """Keep one that a restore of the service put on hold."""
        return self._transport.send("POST", f"/suspects/{segment(suspect_id)}/confirm")
