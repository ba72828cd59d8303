"""Runs every pair of a game, under each method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from flare.core.attacks.impact import WorstPlayer, impact
from flare.core.envs.games import spaces_of
from flare.core.envs.play_check import PlayRecord
from flare.core.envs.rollout import Episodes
from flare.core.envs.task import open_task
from flare.core.experiments.evaluation.agents import Cast, ListedSuspect
from flare.core.experiments.evaluation.manifest import AgentEntry
from flare.core.experiments.evaluation.outcomes import Outcome, Relation
from flare.core.experiments.store import Store
from flare.core.fingerprint.claim import Claim, claim_from_seed
from flare.core.fingerprint.verification import verify
from flare.formats.results import Finding, Method
from flare.formats.studies import MAX_USEFUL_IMPACT
from flare.policy import Policy
from flare.progress import Progress, silent
from flare.rules.registry import decide
from flare.rules.transcript import Transcript


class Runner:
    def __init__(self, cast: Cast, store: Store, seed: int) -> None:
        self._cast, self._store, self._seed = cast, store, seed
        self._setting = (cast.profile, seed, cast.game.episodes)

    def run(self, methods: Sequence[Method], progress: Progress = silent) -> Iterator[Outcome]:
        """The published method is passed over where it has no frames or no references."""
        cast = self._cast
        has_flare = spaces_of(cast.profile).has_frames and bool(cast.pool.references)
        methods = [method for method in methods if has_flare or method is Method.KEYED]
        turns = [(owner, method) for owner in cast.game.agents for method in methods]
        for turn, (owner, method) in enumerate(turns):
            claim = cache(partial(self._claim, owner, method))
            suspects = list(cast.suspects_of(owner))
            for done, suspect in enumerate(suspects):
                share = (turn + done / len(suspects)) / len(turns)
                progress(share, f"{method}, {owner.label} against {suspect.name}")
                pool = [(agent.role, agent.digest) for agent in cast.pool.agents]
                data = self._store.remember(
                    ("pair", self._setting, pool, method, cast.identity(owner), suspect.identity),
                    partial(self._verify, claim, suspect),
                )
                yield self._outcome(owner, suspect, decide(Transcript.from_bytes(data)))

    def _claim(self, owner: AgentEntry, method: Method) -> Claim:
        cast = self._cast
        network, reading = cast.load(owner.file), cast.readings[owner.file]
        task = open_task(cast.profile)
        return claim_from_seed(
            network, task, cast.pool, method=method, seed=self._seed, reading=reading
        )

    def _verify(self, claim: Callable[[], Claim], listed: ListedSuspect) -> bytes:
        played, suspect = (
            self._episodes(listed.identity, lambda: listed.load().policy),
            listed.load(),
        )
        suspect = replace(suspect, played=self._record(suspect.policy, played))
        return verify(claim(), suspect, nonce=self._seed, with_returns=False).transcript.to_bytes()

    def _outcome(self, owner: AgentEntry, suspect: ListedSuspect, finding: Finding) -> Outcome:
        lost = self._impact(owner, suspect) if suspect.relation is Relation.COPY else None
        left_out = None
        if finding.method is Method.KEYED and not finding.calibrated:
            left_out = "too few controls"
        elif any(suspect.digest == reference.digest for reference in self._cast.pool.references):
            left_out = "the suspect shaped the masks"
        elif lost is not None and lost >= MAX_USEFUL_IMPACT:
            left_out = f"the copy lost {MAX_USEFUL_IMPACT:.0%} or more of the achievable return"
        return Outcome(
            env=str(self._cast.profile),
            owner=owner.label,
            suspect=suspect.name,
            relation=suspect.relation,
            kind=suspect.kind,
            impact=lost,
            left_out=left_out,
            finding=finding,
        )

    def _impact(self, owner: AgentEntry, suspect: ListedSuspect) -> float | None:
        identity, load = self._cast.identity(owner), partial(self._cast.load, owner.file)
        played = (
            self._episodes(identity, load),
            self._episodes(suspect.identity, lambda: suspect.load().policy),
            self._episodes(("worst", identity), lambda: WorstPlayer(load())),
        )
        return impact(*(float(episodes.returns.mean()) for episodes in played))

    def _episodes(self, identity: tuple[object, ...], load: Callable[[], Policy]) -> Episodes:
        inputs = ("play", self._setting, identity)
        return Episodes.from_bytes(
            self._store.remember(inputs, lambda: self._record(load()).episodes().to_bytes())
        )

    def _record(self, policy: Policy, played: Episodes | None = None) -> PlayRecord:
        return PlayRecord(policy, self._cast.profile, self._seed, self._cast.game.episodes, played)
