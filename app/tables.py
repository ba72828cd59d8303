"""Every table, gathered for the migrations."""

from app.accounts.tables import Account, ApiKey
from app.fingerprints.tables import SetRow
from app.http.idempotency import Reply
from app.jobs.tables import Job
from app.log.tables import Head, LogEntry, Node, Stamp
from app.policies.tables import PolicyRow
from app.pools.tables import PoolAgent
from app.records import Base
from app.registrations.tables import RegistrationRow
from app.signing.tables import ServiceKey, SigningKey
from app.suspects.tables import Suspect
from app.verifications.tables import Verification

__all__ = [
    "Account",
    "ApiKey",
    "Base",
    "Head",
    "Job",
    "LogEntry",
    "Node",
    "PolicyRow",
    "PoolAgent",
    "RegistrationRow",
    "Reply",
    "ServiceKey",
    "SetRow",
    "SigningKey",
    "Stamp",
    "Suspect",
    "Verification",
]
