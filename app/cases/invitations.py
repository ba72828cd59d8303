"""Bringing in the accused. The accuser never holds the link, and so cannot play both sides."""

import secrets
from datetime import timedelta

from sqlalchemy import select

from flare.app.accounts.tables import Account, AccountRole
from flare.app.cases.access import Seat, get_case, require_undecided
from flare.app.cases.filings import file
from flare.app.cases.schemas import InvitationOut
from flare.app.cases.tables import Case, Step
from flare.app.database import Db
from flare.app.errors import ConflictError, ForbiddenError, NotFoundError
from flare.evidence.encoding import sha256_hex

_VALID_FOR = timedelta(days=14)


def invite(db: Db, case_id: str, *, by: Account, base_url: str) -> InvitationOut:
    """A new link ends any earlier one."""
    case = get_case(db, case_id, by, Seat.JUDGE, Seat.ADMIN)
    if not case.can_be_appealed(db.now):
        require_undecided(case)
    if case.accused_id is not None:
        raise ConflictError("The accused has joined already.")
    token, ends_at = secrets.token_urlsafe(32), db.now + _VALID_FOR
    case.invitation_sha256, case.invitation_ends_at = _hash(token), ends_at
    file(db, case, Step.INVITED, by)
    return InvitationOut(link=f"{base_url.rstrip('/')}/dashboard/join/{token}", ends_at=ends_at)


def invited_to(db: Db, token: str) -> Case:
    live = select(Case).where(Case.invitation_ends_at > db.now)
    case = db.scalar(live.filter_by(invitation_sha256=_hash(token)))
    if case is None:
        raise NotFoundError(
            "This invitation is unknown, used or expired. Ask the judge for another."
        )
    return case


def join(db: Db, token: str, *, accused: Account) -> Case:
    case = invited_to(db, token)
    if accused.role is not AccountRole.OWNER:
        raise ForbiddenError(f"A {accused.role}'s account cannot be a party. Use an owner's.")
    if accused.id == case.account_id:
        raise ConflictError("You opened this case, so you cannot also be the accused.")
    case.accused, case.invitation_sha256 = db.get(Account, accused.id), None
    file(db, case, Step.JOINED, accused)
    return case


def _hash(token: str) -> str:
    return sha256_hex(token.encode())
