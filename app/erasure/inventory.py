"""Which blobs the rows name."""

from typing import Any

from sqlalchemy import Select, select, union

from flare.app.database import Db
from flare.app.fingerprints.tables import SET_BLOBS
from flare.app.policies.tables import PolicyRow
from flare.app.pools.tables import PoolAgent
from flare.app.suspects.tables import SuspectRow
from flare.app.verifications.tables import Verification


def needed_blobs(db: Db) -> set[str]:
    return set(filter(None, db.scalars(union(*_uses()))))


def is_needed(db: Db, sha256: str) -> bool:
    return any(db.scalar(use.where(use.selected_columns[0] == sha256).limit(1)) for use in _uses())


def _uses() -> list[Select[Any]]:
    present = PolicyRow.erased_at.is_(None)
    return [
        select(PolicyRow.file_sha256).where(present),
        select(SuspectRow.file_sha256).filter_by(policy_id=None, erased_at=None),
        select(SuspectRow.credentials_sha256).filter_by(erased_at=None),
        select(PoolAgent.file_sha256),
        select(Verification.transcript_sha256),
        *(select(column).join(PolicyRow).where(present) for column in SET_BLOBS),
    ]
