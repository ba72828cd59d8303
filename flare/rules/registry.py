"""From a transcript to a finding: a pure function, which anyone can replay without torch."""

from flare.formats.results import Finding, Method, PlayCheck, Verdict
from flare.rules.flare_1 import count_votes
from flare.rules.keyed_1.decision import apply_rule
from flare.rules.transcript import Transcript


def decide(transcript: Transcript) -> Finding:
    return count_votes(transcript) if transcript.method is Method.FLARE else apply_rule(transcript)


def hangs_on_play(transcript: Transcript) -> bool:
    """Whether the suspect would be cleared if it could play. Only then is the check needed."""
    supposed = PlayCheck(mean_return=1, random_return=0, needed_return=0, episodes=0, can_play=True)
    return decide(transcript.model_copy(update={"play": supposed})).verdict is Verdict.NO_MATCH
