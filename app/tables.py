"""Every table, gathered for the migrations."""

from app.accounts.tables import Account, ApiKey
from app.fingerprints.tables import SetRow
from app.http.idempotency import Reply
from app.jobs.tables import Job
from app.policies.tables import PolicyRow
from app.pools.tables import PoolAgent
from app.records import Base
from app.suspects.tables import Suspect
from app.verifications.tables import Verification

__all__ = [
    "Account",
    "ApiKey",
    "Base",
    "Job",
    "PolicyRow",
    "PoolAgent",
    "Reply",
    "SetRow",
    "Suspect",
    "Verification",
]
