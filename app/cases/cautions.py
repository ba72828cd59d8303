"""What could make a case look other than it is. A `match` rules out none of it."""

from collections.abc import Iterator
from datetime import datetime

from app.cases.schemas import Caution, ClaimOut
from app.cases.tables import Case, Direction
from core.fingerprint.results import Method


def cautions(
    case: Case, claim: ClaimOut, counter: ClaimOut | None, first_seen: datetime | None
) -> list[Caution]:
    found = *_on_dates(claim, counter, first_seen), *_on_agents(case), *_on_verdicts(case)
    return [Caution(code=code, text=text) for code, text in found]


def _on_dates(
    claim: ClaimOut, counter: ClaimOut | None, first_seen: datetime | None
) -> Iterator[tuple[str, str]]:
    for registration in claim, counter:
        if registration and registration.proof_fault:
            owner, fault = registration.owner.name, registration.proof_fault
            yield "bad-proof", f"The registration of {owner} does not check out. {fault}"
    if first_seen and first_seen < claim.registered_at:
        yield (
            "registered-late",
            (
                f"The accuser registered this policy after the suspect was first seen, on "
                f"{first_seen.day} {first_seen:%B %Y}. Anyone can copy a public agent and then claim it."
            ),
        )
    if counter and counter.position < claim.position:
        yield (
            "accused-first",
            (
                "The accused registered first. If the two policies are related, the accuser's may be "
                "the copy."
            ),
        )


def _on_agents(case: Case) -> Iterator[tuple[str, str]]:
    if case.suspect.endpoint:
        how = "gave the suspect's address, and could have put their own policy behind it. Check "
        how += "that the address is the accused's."
    elif case.suspect.digest == case.fingerprints.policy.digest:
        how = "supplied the suspect, and it has exactly the weights of their own policy. Check "
        how += "how they came by the file."
    else:
        how = "supplied the suspect's file, and could have made it from their own policy. Check "
        how += "how they came by it."
    yield "supplied-by-accuser", f"The accuser {how}"
    if case.offered and case.offered.identity != case.suspect.identity:
        yield (
            "offered-by-accused",
            (
                "The accused supplied another agent for testing. It need not be the one that they use."
            ),
        )
    if case.counter_set and case.counter_set.policy.digest != case.suspect.digest:
        yield (
            "counter-claim-differs",
            (
                "Nothing here shows that the policy of the counter-claim is the suspect. Its date "
                "counts only if it is related to the accuser's policy."
            ),
        )


def _on_verdicts(case: Case) -> Iterator[tuple[str, str]]:
    verdicts: dict[Direction, set[str]] = {direction: set() for direction in Direction}
    for trial in case.trials:
        if finding := trial.verification.finding:
            verdicts[trial.direction].add(finding["verdict"])
    if any(len(found) > 1 for found in verdicts.values()):
        yield (
            "verdicts-differ",
            (
                "Repeated verifications gave different verdicts. Weigh them all, and not the last alone."
            ),
        )
    if any(made and made.method is Method.FLARE for made in (case.fingerprints, case.counter_set)):
        yield (
            "not-calibrated",
            (
                "A fingerprint set in this case uses the published method, which is not calibrated "
                "and does accuse independent agents. Ask for a case with the keyed method."
            ),
        )
