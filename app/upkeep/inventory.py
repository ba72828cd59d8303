"""Which blobs the rows name."""

from sqlalchemy import CompoundSelect, select, union

from app.database import Db
from app.fingerprints.tables import SET_BLOBS
from app.policies.tables import PolicyRow
from app.pools.tables import PoolAgent
from app.suspects.tables import Suspect
from app.verifications.tables import Verification


def needed_blobs(db: Db) -> set[str]:
    present = PolicyRow.erased_at.is_(None)
    named: CompoundSelect[str | None] = union(
        select(PolicyRow.file_sha256).where(present),
        select(Suspect.file_sha256).filter_by(policy_id=None),
        select(Suspect.credentials_sha256),
        select(PoolAgent.file_sha256),
        select(Verification.transcript_sha256),
        *(select(column).join(PolicyRow).where(present) for column in SET_BLOBS),
    )
    return set(filter(None, db.scalars(named)))
