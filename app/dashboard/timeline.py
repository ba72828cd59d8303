"""A case's events in order of time."""

from dataclasses import dataclass
from datetime import datetime

from flare.app.cases.schemas import CaseOut, ClaimOut
from flare.app.cases.tables import Step
from flare.app.dashboard.wording import label, tested

_STEPS = {
    Step.OPENED: "{by} opened the case.",
    Step.ASSIGNED: "{text} was assigned as the judge.",
    Step.INVITED: "{by} made an invitation for the accused.",
    Step.JOINED: "{by} joined as the accused.",
    Step.ANSWERED: "{by} filed an answer.",
    Step.SUPPLIED: "{by} supplied {text} for testing.",
    Step.COUNTER_CLAIMED: "{by} made a counter-claim.",
    Step.DATED: "{by} accepted a day on which the suspect existed.",
    Step.APPEALED: "{by} appealed.",
    Step.WITHDRAWN: "{by} withdrew the case.",
}


@dataclass(frozen=True)
class Moment:
    time: datetime
    text: str
    registration: ClaimOut | None = None


def timeline(case: CaseOut) -> list[Moment]:
    moments = [
        Moment(claim.registered_at, f"{claim.owner.name} registered {claim.policy_name}.", claim)
        for claim in (case.claim, case.counter_claim)
        if claim
    ]
    if case.first_seen_at:
        moments.append(Moment(case.first_seen_at, "The suspect was first seen."))
    for filing in case.filings:
        text = _STEPS[filing.step].format(by=filing.by.name, text=filing.text)
        moments.append(Moment(filing.created_at, text))
    for trial in case.verifications:
        done = trial.verification
        if done.finding and done.job.finished_at:
            text = f"{tested(trial.direction)}: {label(done.finding.verdict).lower()}."
            moments.append(Moment(done.job.finished_at, text))
    for ruling in case.rulings:
        text = f"{ruling.judge.name} ruled: {label(ruling.outcome).lower()}."
        moments.append(Moment(ruling.created_at, text))
    return sorted(moments, key=lambda moment: moment.time)
