"""Signing in and out, and joining a case by invitation."""

import re

from fastapi import APIRouter, Response

from flare.app.accounts.schemas import KeyIn
from flare.app.accounts.service import authenticate, create_key
from flare.app.accounts.tables import Account, AccountRole
from flare.app.cases.invitations import invited_to, join
from flare.app.dashboard import sessions
from flare.app.dashboard.page_requests import Visit, Visiting
from flare.app.dashboard.rendering import PREFIX
from flare.app.errors import UnauthenticatedError
from flare.app.http.rates import rates_of
from flare.app.records import get_row
from flare.errors import FlareError

router = APIRouter()


@router.get("/")
def home(visit: Visiting) -> Response:
    return visit.go("/cases")


@router.get("/sign-in")
def sign_in_page(visit: Visiting, then: str = "") -> Response:
    return visit.page("sign_in.html", then=then)


@router.post("/sign-in")
def sign_in(visit: Visiting) -> Response:
    then, rates = visit.form.get("then", ""), rates_of(visit.request)
    rates.require_sign_in_allowed(visit.request)
    try:
        with visit.shared.database.writing() as db:
            key = authenticate(db, visit.form.get("key", "").strip())
            sessions.end_session(db, visit.cookie)
            visit.cookie = sessions.start_session(db, key.id)
    except UnauthenticatedError as refusal:
        rates.count_failed_sign_in(visit.request)
        return visit.page("sign_in.html", refusal=refusal, then=then)
    own_page = re.fullmatch(rf"{PREFIX}((?:/[\w-]+)+)", then, re.ASCII)
    return visit.go(own_page[1] if own_page else "/cases")


@router.post("/sign-out")
def sign_out(visit: Visiting) -> Response:
    with visit.shared.database.writing() as db:
        sessions.end_session(db, visit.cookie)
    visit.cookie = sessions.new_cookie()
    return visit.go("/sign-in")


@router.get("/join/{token}")
def invitation_page(visit: Visiting, token: str) -> Response:
    return _invitation(visit, token)


@router.post("/join/{token}")
def accept_invitation(visit: Visiting, token: str) -> Response:
    """A newcomer gets an owner's account, and sees its key once."""
    try:
        with visit.shared.database.writing() as db:
            if visit.visitor:
                return visit.go(f"/cases/{join(db, token, accused=visit.visitor).id}")
            visit.form["role"], visit.form["account_id"] = AccountRole.OWNER, ""
            key = create_key(db, visit.read(KeyIn))
            db.flush()
            account = get_row(db, Account, key.account.id)
            case = join(db, token, accused=account)
            visit.cookie, visit.visitor = sessions.start_session(db, key.id), account
    except FlareError as refusal:
        return _invitation(visit, token, refusal)
    return visit.page("joined.html", case=case, secret=key.secret)


def _invitation(visit: Visit, token: str, refusal: FlareError | None = None) -> Response:
    with visit.shared.database.reading() as db:
        return visit.page("join.html", refusal=refusal, case=invited_to(db, token))
