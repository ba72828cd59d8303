"""The Python client. It needs no torch, and gives the API's JSON objects as dictionaries."""

from flare.client._client import Client
from flare.client._errors import ApiError, AuditError, JobError, NoSigningKeyError, UnreachableError

__all__ = ["ApiError", "AuditError", "Client", "JobError", "NoSigningKeyError", "UnreachableError"]
