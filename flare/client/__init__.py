"""The Python client. It needs no torch, and gives the dictionaries of `flare.client.types`."""

from flare.client._client import Client
from flare.client._errors import ApiError, AuditError, JobError, NoSigningKeyError, UnreachableError

__all__ = ["ApiError", "AuditError", "Client", "JobError", "NoSigningKeyError", "UnreachableError"]
