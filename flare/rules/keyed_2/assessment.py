"""What the black-box tests come to, before the weights and the play check are weighed."""

from dataclasses import dataclass, field

from flare.formats.results import Score, Verdict
from flare.rules.reasons import remote_fault
from flare.rules.transcript import Transcript

RELATED = (
    "The suspect acts more like the owner's policy than independent agents usually do, but not "
    "enough to accuse. A much changed copy and a similar training run can both look so, and the "
    "training records would settle it."
)
TOO_RANDOM = (
    "The suspect's answers are so random that they could hide a copy. Test it with its "
    "randomness turned off, or allow more queries."
)
OWNER_HARDLY_VARIES = (
    "The owner's policy nearly always does the same thing, so its actions cannot tell a copy "
    "from an independent agent. Check that it works on these observations."
)
UNRELATED = "The suspect acts no more like the owner's policy than an independent agent can."


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    reason: str
    """One or two sentences, with no term of art."""
    figures: str = ""
    scores: dict[str, Score] = field(default_factory=dict)
    """By their names in a finding."""
    mask_agreements: tuple[float, ...] = ()
    chance_under_key: float | None = None


def too_many_failures(transcript: Transcript, failed: str) -> str:
    return (
        f"The suspect gave no valid action for {failed}, and a failure is "
        f"no evidence either way.{remote_fault(transcript)} Verify again once it answers."
    )
