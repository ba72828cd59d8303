"""What is done for each suspect: the queries, and the play check where it could matter."""

from dataclasses import dataclass

import numpy as np

from flare.core.envs.games import spaces_of
from flare.core.envs.play_check import PlayRecord
from flare.core.fingerprint.flare_trial import run_trial
from flare.core.fingerprint.queries import Bank, Kind
from flare.core.fingerprint.questioning import draw_rows, question
from flare.core.fingerprint.sets import FingerprintSet
from flare.core.policies.network import Network
from flare.core.pool.agents import Pool
from flare.core.seeds import stream
from flare.errors import FingerprintError
from flare.formats.results import Method, Verdict
from flare.policy import Actions, Policy
from flare.progress import Progress, portion, silent
from flare.rules.registry import decide, hangs_on_play
from flare.rules.transcript import Answers, Transcript

KEYED_PLAY_EPISODES = 3


@dataclass(frozen=True, repr=False)
class Claim:
    """All that is held against a suspect. One claim serves any number of suspects."""

    owner: Network
    fingerprints: FingerprintSet
    bank: Bank

    def __post_init__(self) -> None:
        if self.fingerprints.owner_digest != self.owner.graph.digest:
            raise FingerprintError("The fingerprint set was made for another policy.")


def examine(
    suspect: Policy,
    claim: Claim,
    pool: Pool,
    *,
    suspect_digest: str | None,
    nonce: int,
    record: PlayRecord | None = None,
    with_returns: bool = True,
    progress: Progress = silent,
) -> Transcript:
    """`nonce` picks the queries, so choose it once the suspect is fixed.

    `record` saves playing a suspect again that meets many claims. Without `with_returns`, the
    published method ends each episode with its mask's window.
    """
    profile, masks = claim.fingerprints.profile, claim.fingerprints.masks
    if claim.fingerprints.method is Method.KEYED:
        asking = portion(progress, 0, 0.5)
        transcript = interview(
            suspect, claim, pool, suspect_digest=suspect_digest, nonce=nonce, progress=asking
        )
        if not hangs_on_play(transcript):
            return transcript
        record = record or PlayRecord(suspect, profile, nonce, KEYED_PLAY_EPISODES)
        return transcript.model_copy(update={"play": record.check(portion(progress, 0.5, 1))})
    transcript = _opening(claim.fingerprints)
    if not len(masks):
        return transcript
    record = record or PlayRecord(suspect, profile, nonce, len(masks))
    answers, returns = run_trial(
        record,
        claim.owner,
        masks,
        rng=stream(nonce, "windows"),
        finish_episodes=with_returns,
        progress=progress,
    )
    masked_return = float(returns.mean()) if with_returns else None
    found = {"masked": answers, "masked_return": masked_return, "play": record.check()}
    return transcript.model_copy(update=found)


def interview(
    suspect: Policy,
    claim: Claim,
    pool: Pool,
    *,
    suspect_digest: str | None,
    nonce: int,
    budget: int | None = None,
    progress: Progress = silent,
) -> Transcript:
    """The keyed method's queries alone, at most `budget` of them, without the play check."""
    bank, masks = claim.bank, claim.fingerprints.masks
    rng = stream(nonce, "queries")
    rows = draw_rows(bank, rng)

    def known(network: Network) -> Actions:
        noted = bank.answers.get(network.graph.digest)
        return bank.ask(network, rows, masks) if noted is None else noted[rows]

    independent = pool.without([claim.owner.graph.digest, suspect_digest]).controls
    controls = [c for c in independent if c.digest not in claim.fingerprints.references]
    others = np.stack([bank.units[rows], known(claim.owner), *(known(c.network) for c in controls)])

    def answers_of(kind: Kind, usual: Actions) -> Answers | None:
        if (kind is Kind.BOUNDARY) == bool(len(masks)):
            return None
        chosen = bank.kinds[rows] == kind
        units, owner, *rest = others[:, chosen].tolist()
        return Answers(units=units, owner=owner, suspect=usual[chosen].tolist(), controls=rest)

    transcript = _opening(claim.fingerprints)
    actions = transcript.actions
    for usual, settled in question(
        suspect, bank, rows, masks, actions=actions, rng=rng, budget=budget, progress=progress
    ):
        tests = {kind.name.lower(): answers_of(kind, usual) for kind in Kind}
        found = {"controls": tuple(c.digest for c in controls), "settled": settled}
        transcript = transcript.model_copy(update=tests | found)
        # Asking again only removes noise, which hides likeness and cannot make it.
        if settled == 1 or decide(transcript).verdict is Verdict.MATCH:
            break
    return transcript


def _opening(fingerprints: FingerprintSet) -> Transcript:
    return Transcript(
        method=fingerprints.method,
        profile=fingerprints.profile,
        actions=spaces_of(fingerprints.profile).actions,
        wanted_masks=fingerprints.wanted_masks,
        targets=tuple(fingerprints.targets.tolist()),
    )
