"""Sentences that both methods use to explain a verdict."""

from flare.rules.transcript import Transcript


def remote_fault(transcript: Transcript) -> str:
    """A space and a sentence, or nothing."""
    return f" {transcript.remote.fault}" if transcript.remote and transcript.remote.fault else ""


def cannot_clear(transcript: Transcript) -> str | None:
    """Why low scores would not yet show that the suspect is unrelated, if so."""
    play = transcript.play
    if play is None:
        unchecked = "Whether the suspect can play was not checked, so it cannot be cleared."
        return unchecked + remote_fault(transcript)
    if not play.can_play:
        return (
            f"But the suspect cannot play {transcript.profile}: its mean return is "
            f"{play.mean_return:.1f}, a random player's is {play.random_return:.1f}, and it needs "
            f"more than {play.needed_return:.1f}. A copy that is fed the wrong inputs looks just "
            "so. Check its preprocessing against the profile, then verify again."
        )
    return None
