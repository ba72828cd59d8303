"""From a transcript to a finding: a pure function, which anyone can replay without torch."""

from core.envs.ability import PlayCheck
from core.fingerprint.flare_vote import count_votes
from core.fingerprint.keyed_rule import apply_rule
from core.fingerprint.results import Finding, Method, Verdict
from core.fingerprint.transcript import Transcript


def decide(transcript: Transcript) -> Finding:
    return count_votes(transcript) if transcript.method is Method.FLARE else apply_rule(transcript)


def hangs_on_play(transcript: Transcript) -> bool:
    """Whether the suspect would be cleared if it could play. Only then is the check needed."""
    supposed = PlayCheck(mean_return=1, random_return=0, needed_return=0, episodes=0, can_play=True)
    return decide(transcript.model_copy(update={"play": supposed})).verdict is Verdict.NO_MATCH
