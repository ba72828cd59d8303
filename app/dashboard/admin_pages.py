"""Accounts, pools and jobs, for admins."""

from fastapi import APIRouter, Response
from sqlalchemy import select

from flare.app.accounts.schemas import AccountOut
from flare.app.accounts.tables import Account, AccountRole, ApiKey
from flare.app.dashboard.page_requests import CheckedRequest
from flare.app.http.pages import Paging, page_of
from flare.app.http.schemas import Id, RecordOut
from flare.app.jobs.tables import Job, JobKind, JobState
from flare.app.pools.service import added_agents, describe_pool
from flare.app.pools.tables import PoolAgent
from flare.core.pool.roster import shipped_profiles
from flare.formats.profile import Profile

router = APIRouter()


class _JobLine(RecordOut):
    """Without its error, which can name a party's file."""

    account_id: Id
    kind: JobKind
    state: JobState
    progress: float


@router.get("/accounts")
def accounts_page(page_request: CheckedRequest, paging: Paging) -> Response:
    page_request.having(AccountRole.ADMIN)
    with page_request.shared.database.reading() as db:
        page = page_of(db, Account, select(Account), paging, AccountOut)
        theirs = select(ApiKey).where(ApiKey.account_id.in_([row.id for row in page.items]))
        return page_request.page("accounts.html", page=page, keys=db.scalars(theirs).all())


@router.get("/pools")
def pools_page(page_request: CheckedRequest) -> Response:
    page_request.having(AccountRole.ADMIN)
    with page_request.shared.database.reading() as db:
        added = {Profile.model_validate(stored) for stored in db.scalars(select(PoolAgent.profile))}
        profiles = sorted(added | shipped_profiles(), key=str)
        pools = [describe_pool(profile, added_agents(db, profile)) for profile in profiles]
    return page_request.page("pools.html", pools=pools)


@router.get("/jobs")
def jobs_page(page_request: CheckedRequest, paging: Paging) -> Response:
    page_request.having(AccountRole.ADMIN)
    with page_request.shared.database.reading() as db:
        jobs = select(Job).where(Job.kind != JobKind.READ_UPLOAD)
        page = page_of(db, Job, jobs, paging, _JobLine)
        owners = select(Account).where(Account.id.in_({job.account_id for job in page.items}))
        names = {account.id: account.name for account in db.scalars(owners)}
    return page_request.page("jobs.html", page=page, names=names)
