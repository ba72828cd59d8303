"""The Python client. It needs only HTTP, and gives the API's JSON objects as dictionaries."""

from flare.client._client import Client
from flare.client._errors import ApiError, JobError, UnreachableError

__all__ = ["ApiError", "Client", "JobError", "UnreachableError"]
