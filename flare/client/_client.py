import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

from flare.client._errors import ApiError, JobError, UnreachableError
from flare.client._models import policy_bytes
from flare.client._studies import StudyCalls
from flare.client._transport import Json, segment, with_secret
from flare.errors import FlareError
from flare.overrides import as_words
from flare.progress import Progress, silent

_Settings = Mapping[str, object] | None

_POLL_SECONDS = 0.2


class Client(StudyCalls):
    """One party's view of a server. Every failure is a `flare.errors.FlareError`.

    A `file` is a path, a file's bytes, a Stable-Baselines3 model or a `torch.nn.Module`. `read`
    overrides how it is read, and `profile` holds the profile settings that depart from the
    default. Lists run from newest to oldest, and fetch pages as they go.

    `home` holds the signing key and the receipts. The default is `FLARE_HOME`, or else
    `~/.config/flare-notary`. The account's first signing key is made when it is needed, and any
    further one by `add_signing_key`. Only the log can be read without `api_key`.
    """

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_policy(
        self,
        file: object,
        *,
        env: str,
        profile: _Settings = None,
        read: _Settings = None,
        name: str | None = None,
        progress: Progress = silent,
    ) -> Json:
        """Upload a policy. Its `play` is set once its `job` has succeeded."""
        data, query = _upload(file, env, profile, read, name)
        policy = self._transport.send(
            "POST", "/policies", query=query, file=data, progress=progress
        )
        # The owner is going to sign this digest.
        if policy["file_sha256"] != hashlib.sha256(data).hexdigest():
            raise FlareError("The server's SHA-256 of the policy is not the file's. Try again.")
        return policy

    def get_policy(self, policy_id: str) -> Json:
        return self._get("/policies", policy_id)

    def list_policies(self) -> Iterator[Json]:
        return self._transport.pages("/policies")

    def erase_policy(self, policy_id: str) -> None:
        """Delete its file and its sets for good. Findings and the log's digests stay."""
        self._transport.send("DELETE", f"/policies/{segment(policy_id)}")

    def confirm_policy(self, policy_id: str) -> Json:
        """Keep one that a restore of the service put on hold."""
        return self._transport.send("POST", f"/policies/{segment(policy_id)}/confirm")

    def create_set(self, policy_id: str, *, method: str = "keyed") -> Json:
        """Ask for a fingerprint set. Its `summary` is set once its `job` has succeeded."""
        body = {"policy_id": policy_id, "method": method}
        return self._transport.send("POST", "/fingerprint-sets", body=body)

    def renew_set(self, set_id: str) -> Json:
        """Ask for a new set from the same secret key. It inherits the registration."""
        self._register_if_due(set_id)
        return self._transport.send("POST", f"/fingerprint-sets/{segment(set_id)}/renew")

    def get_set(self, set_id: str) -> Json:
        return self._get("/fingerprint-sets", set_id)

    def list_sets(self) -> Iterator[Json]:
        return self._transport.pages("/fingerprint-sets")

    def add_suspect(
        self,
        file: object,
        *,
        env: str,
        profile: _Settings = None,
        read: _Settings = None,
        name: str | None = None,
        progress: Progress = silent,
    ) -> Json:
        data, query = _upload(file, env, profile, read, name)
        return self._transport.send("POST", "/suspects", query=query, file=data, progress=progress)

    def add_remote_suspect(
        self,
        url: str,
        *,
        env: str,
        profile: _Settings = None,
        name: str | None = None,
        credentials: Mapping[str, str] | None = None,
        settings: _Settings = None,
    ) -> Json:
        """`credentials` are headers. `settings` are the endpoint's, such as `protocol`."""
        body = {
            **_where(env, profile),
            "name": name,
            "credentials": dict(credentials or {}),
            "endpoint": {**(settings or {}), "url": url},
        }
        return self._transport.send("POST", "/suspects/remote", body=body)

    def get_suspect(self, suspect_id: str) -> Json:
        return self._get("/suspects", suspect_id)

    def list_suspects(self) -> Iterator[Json]:
        return self._transport.pages("/suspects")

    def erase_suspect(self, suspect_id: str) -> None:
        """Delete its file or credentials for good. Findings and their evidence stay."""
        self._transport.send("DELETE", f"/suspects/{segment(suspect_id)}")

    def confirm_suspect(self, suspect_id: str) -> Json:
        """Keep one that a restore of the service put on hold."""
        return self._transport.send("POST", f"/suspects/{segment(suspect_id)}/confirm")

    def create_verification(self, set_id: str, suspect_id: str) -> Json:
        """Ask for a verdict. Its `finding` is set once its `job` has succeeded."""
        self._register_if_due(set_id)
        body = {"set_id": set_id, "suspect_id": suspect_id}
        return self._transport.send("POST", "/verifications", body=body)

    def get_verification(self, verification_id: str) -> Json:
        return self._get("/verifications", verification_id)

    def list_verifications(self) -> Iterator[Json]:
        return self._transport.pages("/verifications")

    def get_job(self, job_id: str) -> Json:
        return self._get("/jobs", job_id)

    def list_jobs(self) -> Iterator[Json]:
        return self._transport.pages("/jobs")

    def cancel_job(self, job_id: str) -> Json:
        return self._transport.send("POST", f"/jobs/{segment(job_id)}/cancel")

    def wait(self, job_id: str, *, progress: Progress = silent, outage_seconds: float = 60) -> Json:
        """Return the job once it has succeeded. Raise JobError if it fails or is cancelled.

        The server may be away for `outage_seconds` at a time, as for a restart. A set that
        the job has made is signed and registered.
        """
        job, seen_at = self.get_job(job_id), time.monotonic()
        while job["state"] in ("queued", "running"):
            progress(job["progress"], job["stage"] or job["state"])
            time.sleep(_POLL_SECONDS)
            try:
                job, seen_at = self.get_job(job_id), time.monotonic()
            except (ApiError, UnreachableError) as error:
                is_refusal = isinstance(error, ApiError) and error.status < 500
                if is_refusal or time.monotonic() - seen_at > outage_seconds:
                    raise
        if job["state"] != "succeeded":
            raise JobError(job)
        if job["kind"] == "fingerprint":
            self._register_if_due(job["subject_id"])
        return job

    def get_account(self) -> Json:
        return self._transport.send("GET", "/account")

    def create_key(self, *, name: str, role: str, account_id: str | None = None) -> Json:
        """For admins. The reply's `secret` is never shown again."""
        body = {"name": name, "role": role, "account_id": account_id}
        key = self._transport.send("POST", "/keys", body=body)
        return with_secret(key, "secret", remedy=f"Revoke {key['id']}, and try again.")

    def list_keys(self) -> Iterator[Json]:
        """For admins."""
        return self._transport.pages("/keys")

    def revoke_key(self, key_id: str) -> Json:
        """For admins."""
        return self._transport.send("POST", f"/keys/{segment(key_id)}/revoke")

    def get_pool(self, env: str, *, profile: _Settings = None) -> Json:
        """For admins."""
        return self._transport.send("GET", "/pool", query=_where(env, profile))

    def add_pool_agent(
        self,
        file: object,
        *,
        env: str,
        profile: _Settings = None,
        read: _Settings = None,
        name: str | None = None,
        role: str | None = None,
        parents: Sequence[str] = (),
        progress: Progress = silent,
    ) -> Json:
        """For admins. The reply's `job` admits the agent, or fails with the reason."""
        data, query = _upload(file, env, profile, read, name)
        query |= {"role": role, "parent": list(parents)}
        return self._transport.send(
            "POST", "/pool/agents", query=query, file=data, progress=progress
        )

    def remove_pool_agent(self, agent_id: str) -> None:
        """For admins."""
        self._transport.send("DELETE", f"/pool/agents/{segment(agent_id)}")

    def train_pool_agents(
        self,
        env: str,
        *,
        profile: _Settings = None,
        count: int = 1,
        role: str | None = None,
        steps: int | None = None,
    ) -> Json:
        """For admins. The reply's `jobs` has one job for each agent."""
        body = {**_where(env, profile), "count": count, "role": role, "steps": steps}
        return self._transport.send("POST", "/pool/trainings", body=body)


def _upload(
    file: object, env: str, profile: _Settings, read: _Settings, name: str | None
) -> tuple[bytes, Json]:
    """The request's body and its query."""
    if name is None and isinstance(file, str | PathLike):
        name = Path(file).name.encode(errors="replace").decode()[:200]
    return policy_bytes(file, env, profile), {
        **_where(env, profile),
        "name": name,
        "read": as_words(read),
    }


def _where(env: str, profile: _Settings) -> Json:
    return {"env": env, "profile": as_words(profile)}
