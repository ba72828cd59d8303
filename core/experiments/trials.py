"""One victim's fingerprints under both methods, and trials of suspects against them."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property, partial

import numpy as np

from flare.core.attacks.impact import WorstPlayer, impact
from flare.core.attacks.retraining import retrain
from flare.core.attacks.weights import prune
from flare.core.envs.games import spaces_of
from flare.core.envs.play_check import PlayRecord
from flare.core.envs.rollout import Episodes
from flare.core.envs.task import open_task
from flare.core.experiments.context import Desk, Row
from flare.core.experiments.victims import Victim
from flare.core.fingerprint.claim import Claim
from flare.core.fingerprint.flare_masks import FlareSettings
from flare.core.fingerprint.generation import make_queries, make_set
from flare.core.fingerprint.queries import QuerySet
from flare.core.fingerprint.sets import KEY_BYTES, FingerprintSet
from flare.core.fingerprint.suspects import Suspect
from flare.core.fingerprint.verification import verify
from flare.core.policies.graph import Graph
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.evidence.encoding import sha256_hex
from flare.formats.results import Finding, Method
from flare.policy import Policy
from flare.rules.registry import decide
from flare.rules.transcript import Transcript


class TrialAgent:
    """`make` gives the same policy each time. `identity` is equal only where that is."""

    def __init__(self, identity: tuple[object, ...], make: Callable[[], Policy]) -> None:
        self.identity, self.make = identity, make
        self.network: Network | None = None

    @classmethod
    def of(cls, network: Network) -> "TrialAgent":
        suspect = cls((identity_of(network.graph),), lambda: network)
        suspect.network = network
        return suspect


class Lab:
    def __init__(self, desk: Desk, victim: Victim) -> None:
        self.desk, self.victim, self.scale = desk, victim, desk.scale
        self.task = open_task(desk.profile)
        self.itself = TrialAgent.of(victim.network)
        self.worst = TrialAgent(
            ("worst", *self.itself.identity), lambda: WorstPlayer(victim.network)
        )
        pool = tuple((agent.role.value, agent.digest) for agent in victim.pool.agents)
        self.identity = (identity_of(victim.network.graph), pool)
        self.flare_settings = FlareSettings(
            masks=desk.scale.masks,
            tries=desk.scale.mask_tries,
            episode_steps=desk.scale.mask_episode_steps,
        )

    def heading(self, **columns: object) -> Row:
        return {"env": str(self.desk.profile), "victim": self.victim.name, **columns}

    @property
    def has_flare(self) -> bool:
        """The published method needs images and references."""
        return spaces_of(self.desk.profile).has_frames and bool(self.victim.pool.references)

    @cached_property
    def flare(self) -> Claim:
        return self.claim(self._set(Method.FLARE))

    @cached_property
    def keyed(self) -> Claim:
        return self.claim(self._set(Method.KEYED))

    def claim(self, made: FingerprintSet) -> Claim:
        desk, victim, progress = self.desk, self.victim, self.desk.stage("collecting queries")
        parties = (victim.network, self.task, victim.pool, made)
        data = desk.remember(
            ("queries", self.identity, made.method, made.key),
            lambda: make_queries(*parties, seed=desk.seed, progress=progress).to_bytes(),
        )
        return Claim(*parties, QuerySet.from_bytes(data))

    def trial(self, suspect: TrialAgent, name: str) -> Row:
        """The suspect's return, what it lost, and both methods' answers."""
        self.desk.stage(f"{self.victim.name}: {name}")
        flare = self.finding(suspect, self.flare) if self.has_flare else None
        return (
            self.loss(suspect)
            | flare_columns(flare)
            | keyed_columns(self.finding(suspect, self.keyed))
        )

    def loss(self, suspect: TrialAgent) -> Row:
        players = (self.itself, suspect, self.worst)
        returns = [self.record(player).episodes().returns.mean() for player in players]
        return {"return": float(returns[1]), "impact": impact(*map(float, returns))}

    def record(self, suspect: TrialAgent, games: tuple[int, int] | None = None) -> PlayRecord:
        """`games` is their number and their most steps, if not the scale's."""
        count, max_steps = games or (self.scale.episodes, self.scale.episode_steps)

        def fresh(played: Episodes | None = None) -> PlayRecord:
            desk = self.desk
            return PlayRecord(suspect.make(), desk.profile, desk.seed, count, played, max_steps)

        inputs = ("play", suspect.identity, count, max_steps)
        return fresh(
            Episodes.from_bytes(self.desk.remember(inputs, lambda: fresh().episodes().to_bytes()))
        )

    def finding(self, agent: TrialAgent, claim: Claim) -> Finding:
        desk, scale = self.desk, self.scale

        def transcript() -> bytes:
            played = self.record(agent)
            suspect = Suspect(
                played.policy, agent.network, query_budget=scale.queries, played=played
            )
            return verify(claim, suspect, nonce=desk.seed, with_returns=False).transcript.to_bytes()

        sizes = (scale.episodes, scale.episode_steps, scale.queries)
        made = sha256_hex(claim.fingerprints.to_bytes())
        inputs = ("transcript", self.identity, made, agent.identity, sizes)
        return decide(Transcript.from_bytes(desk.remember(inputs, transcript)))

    def tuned(self, pruned: float | None = None) -> list[Network]:
        """The copies saved along one run of fine-tuning; after pruning, the last only."""
        desk, scale, network = self.desk, self.scale, self.victim.network
        lengths, in_games = sorted(scale.tuning), scale.tuning_in_games
        algorithm, regrows = self.victim.algorithm, scale.regrow and pruned is not None
        inputs = ("tuned", self.itself.identity, algorithm, pruned, regrows, lengths, in_games)

        def run() -> Generator[tuple[int, Graph], None, None]:
            graph = network.graph if pruned is None else prune(network.graph, share=pruned)
            copies = retrain(
                Network(graph, desk.device),
                desk.profile,
                algorithm,
                lengths,
                in_games=in_games,
                seed=desk.seed,
                hold_zeros=not regrows,
                checkpoint=desk.checkpoint(inputs),
                progress=desk.stage(f"{self.victim.name}: fine-tuning"),
            )
            yield from zip(lengths, copies, strict=True)

        def copy_at(wanted: int) -> Graph:
            return next(graph for length, graph in saved if length == wanted)

        with closing(run()) as saved:
            return [
                desk.network((*inputs, length), partial(copy_at, length))
                for length in (lengths if pruned is None else lengths[-1:])
            ]

    def _set(self, method: Method) -> FingerprintSet:
        victim, key = self.victim, stream(self.desk.seed, "key").bytes(KEY_BYTES)
        settings = self.flare_settings if method is Method.FLARE else None
        progress = self.desk.stage(f"{victim.name}: {method} masks")
        data = self.desk.remember(
            ("set", self.identity, method, settings),
            lambda: make_set(
                victim.network,
                self.task,
                victim.pool,
                method=method,
                key=key,
                flare_settings=settings,
                progress=progress,
            ).to_bytes(),
        )
        return FingerprintSet.from_bytes(data)


def flare_columns(finding: Finding | None) -> Row:
    if finding is None or finding.votes is None:
        return dict.fromkeys(("flare_aa", "flare_votes", "flare_verdict"))
    agreements = finding.mask_agreements
    return {
        "flare_aa": float(np.mean(agreements)) if agreements else None,
        "flare_votes": f"{finding.votes.stolen}/{finding.votes.cast}",
        "flare_verdict": finding.verdict.value,
    }


def keyed_columns(finding: Finding) -> Row:
    """`keyed_score` is the clean score, or for vectors the boundary score."""
    deciding = finding.clean or finding.boundary
    return {
        "keyed_score": deciding.value if deciding else None,
        "keyed_mask": finding.mask.value if finding.mask else None,
        "keyed_verdict": finding.verdict.value,
    }
