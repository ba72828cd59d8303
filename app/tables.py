"""Every table, gathered for the migrations."""

from app.accounts.tables import Account, ApiKey
from app.cases.tables import Case, Filing, RulingRow, Trial
from app.dashboard.sessions import Session
from app.fingerprints.tables import SetRow
from app.http.idempotency import Reply
from app.jobs.tables import Job
from app.log.tables import Head, LogEntry, Node, Stamp
from app.policies.tables import DoomedBlob, PolicyRow
from app.pools.tables import PoolAgent
from app.records import Base
from app.recovery.tables import Backup, Installation, Restore
from app.registrations.tables import RegistrationRow
from app.signing.tables import ServiceKey, SigningKey
from app.studies.tables import ExperimentRow, Report
from app.suspects.tables import Suspect
from app.verifications.tables import Verification
from app.webhooks.tables import Delivery, Webhook

__all__ = [
    "Account",
    "ApiKey",
    "Backup",
    "Base",
    "Case",
    "Delivery",
    "DoomedBlob",
    "ExperimentRow",
    "Filing",
    "Head",
    "Installation",
    "Job",
    "LogEntry",
    "Node",
    "PolicyRow",
    "PoolAgent",
    "RegistrationRow",
    "Reply",
    "Report",
    "Restore",
    "RulingRow",
    "ServiceKey",
    "Session",
    "SetRow",
    "SigningKey",
    "Stamp",
    "Suspect",
    "Trial",
    "Verification",
    "Webhook",
]
