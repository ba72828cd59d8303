"""Lists of cases."""

from sqlalchemy import or_, select

from flare.app.accounts.tables import Account, AccountRole
from flare.app.cases.schemas import CaseSummary
from flare.app.cases.tables import Case, CaseState, RulingRow
from flare.app.database import Db
from flare.app.http.pages import Page, PageIn, page_of


def docket(
    db: Db, account: Account, paging: PageIn, *, state: CaseState | None, search: str
) -> Page[CaseSummary]:
    """The cases that an account may list. `search` is plain text, in a title, a name or an id."""
    cases, seats = select(Case), []
    if account.role is not AccountRole.ADMIN:
        seats = [seat == account.id for seat in (Case.account_id, Case.accused_id, Case.judge_id)]
        seats.append(Case.id.in_(select(RulingRow.case_id).filter_by(account_id=account.id)))
    if state is not None:
        cases = cases.where(Case.state == state)
    if search := search.strip():
        named = Account.name.icontains(search, autoescape=True)
        people = (person.has(named) for person in (Case.accuser, Case.accused, Case.judge))
        titled = Case.title.icontains(search, autoescape=True)
        cases = cases.where(or_(titled, Case.id == search, *people))
    return page_of(db, Case, cases, paging, CaseSummary, any_of=seats)
