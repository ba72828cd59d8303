"""One victim's fingerprints under both methods, and trials of suspects against them."""

from collections.abc import Generator
from contextlib import closing
from functools import cached_property, partial

import numpy as np

from flare.core.attacks.retraining import retrain
from flare.core.attacks.weights import prune
from flare.core.envs.games import spaces_of
from flare.core.envs.task import open_task
from flare.core.experiments.measurements import (
    LazySuspect,
    Measurements,
    made_suspect,
)
from flare.core.experiments.study import Row, Study
from flare.core.experiments.victims import Victim
from flare.core.fingerprint.claim import Claim
from flare.core.fingerprint.flare_masks import FlareSettings
from flare.core.fingerprint.generation import make_queries, make_set
from flare.core.fingerprint.queries import QuerySet
from flare.core.fingerprint.sets import KEY_BYTES, FingerprintSet
from flare.core.policies.graph import Graph
from flare.core.policies.native import identity_of
from flare.core.policies.network import Network
from flare.core.seeds import stream
from flare.evidence.encoding import sha256_hex
from flare.formats.results import Finding, Method


class Trials:
    def __init__(self, study: Study, victim: Victim) -> None:
        self.study, self.victim, self.scale = study, victim, study.scale
        self.task = open_task(study.profile)
        self.measured = Measurements(
            study, self.scale.episodes, self.scale.episode_steps, self.scale.queries
        )
        self.itself = self.suspect(victim.network)
        pool = tuple((agent.role.value, agent.digest) for agent in victim.pool.agents)
        self.identity = (identity_of(victim.network.graph), pool)
        self.flare_settings = FlareSettings(
            masks=study.scale.masks,
            tries=study.scale.mask_tries,
            episode_steps=study.scale.mask_episode_steps,
        )

    def suspect(self, network: Network) -> LazySuspect:
        file = next((file for file in self.victim.files if file.network is network), None)
        return LazySuspect.of(network, file or made_suspect(network))

    def heading(self, **columns: object) -> Row:
        return {"env": str(self.study.profile), "victim": self.victim.name, **columns}

    @property
    def has_flare(self) -> bool:
        """The published method needs images and references."""
        return spaces_of(self.study.profile).has_frames and bool(self.victim.pool.references)

    @cached_property
    def flare(self) -> Claim:
        return self.claim(self._set(Method.FLARE))

    @cached_property
    def keyed(self) -> Claim:
        return self.claim(self._set(Method.KEYED))

    def claim(self, made: FingerprintSet) -> Claim:
        study, victim, progress = self.study, self.victim, self.study.stage("collecting queries")
        parties = (victim.network, self.task, victim.pool, made)
        data = study.remember(
            ("queries", self.identity, made.method, made.key),
            lambda: make_queries(*parties, seed=study.seed, progress=progress).to_bytes(),
        )
        return Claim(*parties, QuerySet.from_bytes(data), self.itself.load().reading)

    def trial(self, suspect: LazySuspect, name: str) -> Row:
        """The suspect's return, what it lost, and both methods' answers."""
        self.study.stage(f"{self.victim.name}: {name}")
        flare = self.finding(suspect, self.flare) if self.has_flare else None
        return (
            self.loss(suspect)
            | flare_columns(flare)
            | keyed_columns(self.finding(suspect, self.keyed))
        )

    def loss(self, suspect: LazySuspect) -> Row:
        lost = self.measured.impact(self.victim.network, suspect)
        return {"return": self.measured.mean_return(suspect), "impact": lost}

    def finding(self, suspect: LazySuspect, claim: Claim) -> Finding:
        """Black box, as in the papers."""
        identity = (self.identity, claim.reading, sha256_hex(claim.fingerprints.to_bytes()))
        return self.measured.finding(identity, lambda: claim, suspect)

    def tuned(self, pruned: float | None = None) -> list[Network]:
        """The copies saved along one run of fine-tuning; after pruning, the last only."""
        study, scale, network = self.study, self.scale, self.victim.network
        lengths, in_games = sorted(scale.tuning), scale.tuning_in_games
        algorithm, regrows = self.victim.algorithm, scale.regrow and pruned is not None
        inputs = ("tuned", self.itself.identity, algorithm, pruned, regrows, lengths, in_games)

        def run() -> Generator[tuple[int, Graph], None, None]:
            graph = network.graph if pruned is None else prune(network.graph, share=pruned)
            copies = retrain(
                Network(graph, study.device),
                study.profile,
                algorithm,
                lengths,
                in_games=in_games,
                seed=study.seed,
                hold_zeros=not regrows,
                checkpoint=study.checkpoint(inputs),
                progress=study.stage(f"{self.victim.name}: fine-tuning"),
            )
            yield from zip(lengths, copies, strict=True)

        def copy_at(wanted: int) -> Graph:
            return next(graph for length, graph in saved if length == wanted)

        with closing(run()) as saved:
            return [
                study.network((*inputs, length), partial(copy_at, length))
                for length in (lengths if pruned is None else lengths[-1:])
            ]

    def _set(self, method: Method) -> FingerprintSet:
        victim, key = self.victim, stream(self.study.seed, "key").bytes(KEY_BYTES)
        settings = self.flare_settings if method is Method.FLARE else None
        progress = self.study.stage(f"{victim.name}: {method} masks")
        data = self.study.remember(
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
    return {
        "keyed_score": finding.deciding.value if finding.deciding else None,
        "keyed_mask": finding.mask.value if finding.mask else None,
        "keyed_verdict": finding.verdict.value,
    }
