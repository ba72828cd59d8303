"""A suspect that may have been read wrongly is not cleared: a misread copy looks like a stranger.

Other readings can only withhold a `no_match`. They never make a `match`, so trying several does
not raise the chance of a false one.
"""

from collections.abc import Callable
from dataclasses import dataclass

from flare.core.fingerprint.verification import Claim, examine, interview
from flare.core.policies.doubts import OTHER_READINGS, Doubt
from flare.core.pool.agents import Pool
from flare.formats.reading import Choices, Reading, read_option
from flare.formats.results import Finding, Method, Verdict
from flare.policy import Policy
from flare.rules.registry import decide, hangs_on_play
from flare.rules.transcript import Transcript


@dataclass(frozen=True, repr=False)
class ReadSuspect:
    digest: str
    reading: Reading
    read_as: Callable[[Choices], Policy]


def decide_with_reading(
    transcript: Transcript,
    suspect: ReadSuspect,
    claim: Claim,
    pool: Pool,
    *,
    nonce: int,
    doubt: str | None = None,
) -> tuple[Transcript, Finding]:
    """The transcript to keep, and its finding. `doubt` is one about the owner's file."""
    if decide(transcript).verdict is Verdict.NO_MATCH:
        doubt = doubt or _doubt(suspect, claim, pool, nonce)
    return decide_in_doubt(transcript, doubt)


def decide_in_doubt(transcript: Transcript, doubt: str | None) -> tuple[Transcript, Finding]:
    """In doubt, the play check is struck out: it no longer shows that a stranger was tested.

    So the finding still follows from the transcript that is given back.
    """
    finding = decide(transcript)
    if doubt is None or finding.verdict is not Verdict.NO_MATCH:
        return transcript, finding
    transcript = transcript.model_copy(update={"play": None})
    reason = f"The suspect looks unrelated, but cannot be cleared. {doubt}"
    return transcript, decide(transcript).model_copy(update={"reason": reason})


def owners_doubt(reading: Reading | None) -> str | None:
    caution = reading.caution if reading else None
    return caution and f"The owner's file may be misread. {caution}"


def _doubt(suspect: ReadSuspect, claim: Claim, pool: Pool, nonce: int) -> str | None:
    reading = suspect.reading
    if reading.caution:
        return reading.caution
    if Doubt.OTHER_READINGS in reading.doubts:
        return OTHER_READINGS
    if suspect.digest == claim.owner.graph.digest:
        return "It has the owner's weights, so the two files differ in how they are read or fed."
    ask = interview if claim.fingerprints.method is Method.KEYED else examine
    for rival in reading.rivals:
        answers = ask(
            suspect.read_as(rival), claim, pool, suspect_digest=suspect.digest, nonce=nonce
        )
        if not hangs_on_play(answers):
            other = read_option(rival, unlike=reading.choices)
            return f"It can also be read with {other}, and then it does not look unrelated."
    return None
