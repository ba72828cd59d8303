"""The rule `flare/1`, the published method: a majority of masks. It is released, and final."""

import numpy as np

from flare.formats.results import Finding, Method, Verdict, Votes
from flare.rules.reasons import cannot_clear
from flare.rules.rule import Rule
from flare.rules.scores import unit_means
from flare.rules.transcript import Transcript

_NAME = "flare/1"
VOTE_AGREEMENT = 0.5

_FEWEST_TO_ACCUSE = 3
"""Strangers win about one vote in five, so the majority of a very short set says little."""

_CAVEAT = "The published method is not calibrated against controls, and can accuse a stranger."


def _count_votes(transcript: Transcript) -> Finding:
    agreements: list[float] = []
    if answers := transcript.answers.get("mask"):
        same = np.array(answers.owner) == np.array(answers.suspect)
        agreements = unit_means(same, np.array(answers.units, dtype=np.int64)).tolist()
    votes = Votes(
        stolen=sum(agreement >= VOTE_AGREEMENT for agreement in agreements),
        cast=len(agreements),
        wanted=transcript.wanted_masks,
        clean_return=transcript.play.mean_return if transcript.play else None,
        masked_return=transcript.masked_return,
    )
    tally = f"{votes.stolen} of {votes.cast} masks voted for stolen."
    if votes.cast < votes.wanted:
        tally += f" A full set has {votes.wanted} masks, but only {votes.cast} could vote."
    if not votes.cast:
        verdict = Verdict.INCONCLUSIVE
        reason = "No mask passed the filters, so none could vote. Use the keyed method."
    elif 2 * votes.stolen > votes.cast:
        verdict, reason = Verdict.MATCH, tally
        if votes.stolen < _FEWEST_TO_ACCUSE and 2 * votes.stolen <= votes.wanted:
            verdict, reason = Verdict.INCONCLUSIVE, f"{tally} That is too few to accuse."
    elif doubt := cannot_clear(transcript):
        verdict, reason = Verdict.INCONCLUSIVE, f"{tally} {doubt}"
    else:
        verdict, reason = Verdict.NO_MATCH, tally
    return Finding(
        verdict=verdict,
        reason=f"{reason} {_CAVEAT}",
        method=Method.FLARE,
        rule=_NAME,
        calibrated=False,
        mask_agreements=tuple(agreements),
        votes=votes,
        play=transcript.play,
    )


RULE = Rule(_NAME, Method.FLARE, _count_votes)
