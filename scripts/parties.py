"""An owner with a registered policy and a copy of it, for chaos and the benchmarks."""

import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from flare.app.accounts.schemas import KeyIn
from flare.app.accounts.service import create_key
from flare.app.accounts.tables import AccountRole
from flare.app.resources import Resources
from flare.client import Client

AGENTS = Path(__file__).parents[1] / "benchmarks" / "agents"
CARTPOLE = AGENTS / "CartPole-v1" / "own-1.safetensors"

_PATIENCE_SECONDS = 300


def new_key(resources: Resources, role: AccountRole = AccountRole.OWNER) -> str:
    with resources.database.writing() as db:
        return str(create_key(db, KeyIn(name=f"Some {role}", role=role)).secret)


def connect(url: str, key: str) -> httpx.Client:
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.Client(
        base_url=f"{url}/v1", headers=headers, timeout=180, trust_env=False, verify=False
    )


@dataclass
class Claimant:
    key: str
    http: httpx.Client
    claim: dict[str, str]
    """The body that asks for a verification."""

    def insist(self, method: str, path: str, **options: Any) -> Any:
        """Repeat a request under one idempotency key, through broken connections and 503s."""
        headers = {"Idempotency-Key": secrets.token_hex(16)}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                response = self.http.request(method, path, headers=headers, **options)
                if response.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                    return response.raise_for_status().json()
            except httpx.TransportError:
                pass
            time.sleep(0.2)
        raise TimeoutError(f"{method} {path} got no answer.")


def enrol(resources: Resources, url: str, file: Path = CARTPOLE) -> Claimant:
    """The file's folder names its environment."""
    key, env = new_key(resources), file.parent.name
    with Client(url, key, home=resources.settings.data.parent / "home") as client:
        policy = client.add_policy(file, env=env)
        client.wait(policy["job"]["id"])
        fingerprints = client.create_set(policy["id"])
        client.wait(fingerprints["job"]["id"])
        suspect = client.add_suspect(file, env=env)
    claim = {"set_id": fingerprints["id"], "suspect_id": suspect["id"]}
    return Claimant(key, connect(url, key), claim)
