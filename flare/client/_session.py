"""What the calls for every resource share: the connection, the home folder and the signer."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

from flare.client._home import Home, default_home
from flare.client._signer import Signer
from flare.client._transport import Transport, segment

FilePath = str | PathLike[str]


class Session:
    def __init__(
        self, server: str, api_key: str | None = None, *, home: FilePath | None = None
    ) -> None:
        self._transport = Transport(server, api_key)
        self._chosen_home = home

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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

    def _get(self, path: str, object_id: str) -> Any:
        return self._transport.send("GET", f"{path}/{segment(object_id)}")
