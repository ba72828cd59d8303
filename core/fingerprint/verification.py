"""`verify`: the one way from a suspect to a verdict."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flare.actions import Actions
from flare.core.fingerprint.claim import Claim
from flare.core.fingerprint.flare_trial import run_trial
from flare.core.fingerprint.questioning import question
from flare.core.fingerprint.suspects import Suspect
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.formats.doubts import OTHER_READINGS, Doubt
from flare.formats.reading import read_option
from flare.formats.results import Finding, Verdict
from flare.progress import Progress, portion, silent
from flare.rules.registry import decide, looks_unrelated
from flare.rules.transcript import Answers, Transcript

PLAY_EPISODES = 3


class Verified(NamedTuple):
    transcript: Transcript
    finding: Finding


def verify(
    claim: Claim,
    suspect: Suspect,
    *,
    nonce: int,
    with_returns: bool = True,
    progress: Progress = silent,
) -> Verified:
    """`nonce` picks the queries, so choose it once the suspect is fixed.

    Without `with_returns`, the published method ends each episode with its mask's window.
    """
    # 1. Ask, and score the answers.
    asking = portion(progress, 0, 0.5)
    transcript = ask(claim, suspect, nonce=nonce, with_returns=with_returns, progress=asking)
    # 2. A copy that is fed or read wrongly looks unrelated too, so rule out both.
    if looks_unrelated(transcript):
        play = transcript.play
        if play is None and claim.task.simulator:
            playing = portion(progress, 0.5, 1)
            play = suspect.check_play(claim.task.profile, nonce, PLAY_EPISODES, playing)
        transcript = transcript.model_copy(update={"play": play})
        if decide(transcript).verdict is Verdict.NO_MATCH:
            transcript = transcript.model_copy(update={"doubt": _doubt(claim, suspect, nonce)})
    # 3. Decide from the transcript alone, as an auditor will.
    transcript = transcript.model_copy(update={"remote": suspect.remote_use()})
    return Verified(transcript, decide(transcript))


def ask(
    claim: Claim,
    suspect: Suspect,
    *,
    nonce: int,
    with_returns: bool = False,
    progress: Progress = silent,
) -> Transcript:
    """The first step of `verify` alone. It supports no verdict."""
    opening = Transcript(
        rule=claim.queries.rule.name,
        profile=claim.task.profile,
        actions=claim.task.spaces.actions.size,
        wanted_masks=claim.fingerprints.wanted_masks,
        targets=tuple(claim.fingerprints.targets.tolist()),
    )
    if claim.queries.rule.tests:
        return _ask_queries(opening, claim, suspect, nonce, progress)
    if not len(masks := claim.fingerprints.masks):
        return opening
    record, rng = suspect.record(claim.task.profile, nonce, len(masks)), stream(nonce, "windows")
    answers, returns = run_trial(
        record, claim.owner, masks, rng=rng, finish_episodes=with_returns, progress=progress
    )
    masked_return = float(returns.mean()) if with_returns else None
    found = {"answers": {"mask": answers}, "masked_return": masked_return, "play": record.check()}
    return opening.model_copy(update=found)


def _ask_queries(
    transcript: Transcript, claim: Claim, suspect: Suspect, nonce: int, progress: Progress
) -> Transcript:
    queries, masks, rng = claim.queries, claim.fingerprints.masks, stream(nonce, "queries")
    rows = queries.draw(rng)

    def known(network: Network) -> Actions:
        noted = queries.answers.get(network.graph.digest)
        return queries.ask(network, rows, masks) if noted is None else noted[rows]

    independent = claim.pool.without([claim.owner.graph.digest, suspect.digest]).controls
    controls = [c for c in independent if c.digest not in claim.fingerprints.references]
    others = np.stack([known(claim.owner), *(known(control.network) for control in controls)])

    def answers_to(code: int, usual: Actions) -> Answers:
        chosen = queries.codes[rows] == code
        units, (owner, *rest) = queries.units[rows[chosen]].tolist(), others[:, chosen].tolist()
        return Answers(units=units, owner=owner, suspect=usual[chosen].tolist(), controls=rest)

    tests = queries.rule.tests_for(claim.task.spaces)
    for usual, settled in question(
        lambda places: queries.ask(suspect.policy, rows[places], masks),
        len(rows),
        claim.task.spaces.actions,
        rng=rng,
        budget=suspect.query_budget,
        progress=progress,
    ):
        answers = {test.name: answers_to(test.code, usual) for test in tests}
        found = {"controls": tuple(c.digest for c in controls), "settled": settled}
        transcript = transcript.model_copy(update={"answers": answers, **found})
        # Asking again only removes noise, which hides likeness and cannot make it.
        if settled == 1 or decide(transcript).verdict is Verdict.MATCH:
            break
    return transcript


def _doubt(claim: Claim, suspect: Suspect, nonce: int) -> str | None:
    """Why either file may have been misread.

    Other readings can only withhold a `no_match`. They never make a `match`, so trying several
    does not raise the chance of a false one.
    """
    owners, reading = claim.reading, suspect.reading
    if owners and owners.question:
        return "The owner's file has two readings: see --read-owner."
    if owners and owners.caution:
        return f"The owner's file may be misread. {owners.caution}"
    if reading.caution:
        return reading.caution
    if Doubt.OTHER_READINGS in reading.doubts:
        return OTHER_READINGS
    if suspect.digest == claim.owner.graph.digest:
        return "It has the owner's weights, so the two files differ in how they are read or fed."
    if suspect.read_as is None:
        return None
    for rival in reading.rivals:
        reread = replace(suspect, policy=suspect.read_as(rival), played=None)
        if not looks_unrelated(ask(claim, reread, nonce=nonce)):
            other = read_option(rival, unlike=reading.choices)
            return f"It can also be read with {other}, and then it does not look unrelated."
    return None
