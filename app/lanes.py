"""The classes of jobs that are queued apart."""

from enum import StrEnum


class Lane(StrEnum):
    """Jobs wait only for others in their lane. The most urgent lane comes first."""

    UPLOADS = "uploads"
    """Seconds, with a request waiting."""
    WORK = "work"
    CHECKS = "checks"
    """Mostly playing episodes, which a GPU does not speed up."""
    REMOTE = "remote"
    """Mostly waiting for someone else's server."""
    TRAINING = "training"
    """Up to hours. Each job has a scratch folder, which outlasts its attempts."""
