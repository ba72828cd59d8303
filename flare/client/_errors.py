from collections.abc import Sequence
from pathlib import Path

from flare.client.types import Job, LostRegistration, Problem, Restore
from flare.errors import FlareError


class ApiError(FlareError):
    """The server refused a request. `problem` is its RFC 9457 document."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem["detail"])
        self.problem = problem
        self.status = problem["status"]


class JobError(FlareError):
    """A job that was waited for failed, or was cancelled."""

    def __init__(self, job: Job) -> None:
        error = job["error"]
        super().__init__(error["detail"] if error else f"The job {job['id']} was cancelled.")
        self.job = job


class UnreachableError(FlareError):
    """No flare-notary server answered."""


class AuditError(FlareError):
    """The log is not what its service signed. `state` still holds the last audit that passed.

    Where `restores` of the service explain the whole difference, `lost` has what they cost you.
    """

    def __init__(
        self,
        cause: str,
        state: Path,
        restores: Sequence[Restore] = (),
        lost: Sequence[LostRegistration] = (),
    ) -> None:
        super().__init__(cause)
        self.state, self.restores, self.lost = state, list(restores), list(lost)


class NoSigningKeyError(FlareError):
    """The account has had a signing key, and this machine holds none that is in use."""
