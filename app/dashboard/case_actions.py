"""The forms of a case's page."""

from typing import Literal, assert_never

from fastapi import APIRouter, Response

from flare.app.cases import filings, invitations, judging, schemas
from flare.app.dashboard.case_pages import show_case
from flare.app.dashboard.page_requests import Visit, Visiting
from flare.app.database import Db
from flare.app.http.schemas import Id
from flare.errors import FlareError

router = APIRouter(prefix="/cases")

_Action = Literal[
    "judge",
    "answer",
    "counter-claim",
    "first-seen",
    "verify",
    "cancel",
    "rule",
    "appeal",
    "withdraw",
]


@router.post("/{case_id}/invite")
def invite(visit: Visiting, case_id: Id) -> Response:
    base_url = str(visit.request.base_url)
    try:
        with visit.writing() as db:
            invitation = invitations.invite(db, case_id, by=visit.account, base_url=base_url)
    except FlareError as refusal:
        return show_case(visit, case_id, refusal=refusal)
    return show_case(visit, case_id, invitation=invitation)


@router.post("/{case_id}/{action}")
def act(visit: Visiting, case_id: Id, action: _Action) -> Response:
    try:
        with visit.writing() as db:
            _carry_out(db, visit, case_id, action)
    except FlareError as refusal:
        visit.form["action"] = action
        return show_case(visit, case_id, refusal=refusal)
    return visit.go(f"/cases/{case_id}")


def _carry_out(db: Db, visit: Visit, case_id: str, action: _Action) -> object:
    me, read, shared = visit.account, visit.read, visit.shared
    match action:
        case "judge":
            return judging.assign(db, case_id, read(schemas.JudgeIn).judge_id, admin=me)
        case "answer":
            return filings.answer(db, case_id, read(schemas.AnswerIn), party=me)
        case "counter-claim":
            return filings.counter_claim(db, case_id, read(schemas.CounterClaimIn), accused=me)
        case "first-seen":
            return judging.accept_first_seen(db, case_id, read(schemas.FirstSeenIn), judge=me)
        case "verify":
            return judging.run_trial(db, shared.ring, case_id, read(schemas.TrialIn), judge=me)
        case "cancel":
            return judging.cancel_trials(db, case_id, judge=me)
        case "rule":
            return judging.rule(db, shared, case_id, read(schemas.RulingIn), judge=me)
        case "appeal":
            return filings.appeal(db, case_id, read(schemas.AppealIn), party=me)
        case "withdraw":
            return filings.withdraw(db, case_id, accuser=me)
    assert_never(action)
