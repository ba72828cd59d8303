"""Runs every pair of a game: under each method, in each task, with and without weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from flare.core.attacks.steps import steps_in
from flare.core.envs import recordings
from flare.core.envs.states import Recorded
from flare.core.envs.task import Task
from flare.core.experiments.evaluation import evaders
from flare.core.experiments.evaluation.bots import Constant, bots_like, untrained
from flare.core.experiments.evaluation.counts import OTHER_STRANGER, TWIN, PairResult, Relation
from flare.core.experiments.evaluation.manifest import AgentEntry
from flare.core.experiments.evaluation.population import Population
from flare.core.experiments.measurements import LazySuspect, Measurements
from flare.core.fingerprint.claim import claim_from_seed
from flare.core.pool.agents import Pool
from flare.formats.results import Finding, Method, Verdict
from flare.formats.studies import MAX_USEFUL_IMPACT
from flare.policy import Policy
from flare.progress import Progress, silent


@dataclass(frozen=True)
class Selection:
    """Which of a game's verifications to run."""

    methods: Sequence[Method]
    weights: Sequence[bool] = (True, False)
    recorded: Sequence[bool] = (False, True)


class _Pair(NamedTuple):
    name: str
    relation: Relation
    kind: str
    suspect: LazySuspect
    player: LazySuspect | None = None
    """The same agent as the simulator reads it, for those that have weights."""
    digest: str | None = None


class Runner:
    def __init__(self, population: Population, selection: Selection) -> None:
        self._population, self._selection, self._game = population, selection, population.game
        self._measured = Measurements(population.workspace, self._game.episodes)
        self._seed = population.workspace.seed
        self._pool = cache(population.pool)
        self._lineage = {agent.label: self._game.lineage(agent) for agent in self._game.agents}

    def run(self, progress: Progress = silent) -> Iterator[PairResult]:
        """The published method is passed over where it has no frames or no references."""
        population, selection = self._population, self._selection
        for done, owner in enumerate(owners := self._game.owners):
            copies = list(self._copies(owner))
            for task in population.tasks_of(owner, recording=True in selection.recorded):
                if (task.simulator is None) not in selection.recorded:
                    continue
                pool = self._pool(task.profile)
                has_flare = task.simulator and task.spaces.has_frames and pool.references
                pairs = [*self._listed(owner, task), *copies, *self._endpoints(owner, task)]
                for method in (m for m in selection.methods if has_flare or m is Method.KEYED):
                    results_of = self._verifier(owner, task, pool, method)
                    for pair in pairs:
                        progress(done / len(owners), f"{owner.label} against {pair.name}")
                        yield from results_of(pair)

    def _verifier(
        self, owner: AgentEntry, task: Task, pool: Pool, method: Method
    ) -> Callable[[_Pair], Iterator[PairResult]]:
        """The claim is made once, when the first finding is missing."""
        population, measured = self._population, self._measured
        file = population.load(owner.file, task.profile)
        make = partial(claim_from_seed, file.network, task, pool, method=method, seed=self._seed)
        claim = cache(partial(make, reading=file.reading))
        members = [(agent.role, agent.digest) for agent in pool.agents]
        identity = (file.suspect.identity, file.reading, task.profile, method, members)

        def results(pair: _Pair) -> Iterator[PairResult]:
            lost, can_play = None, None
            if pair.player and population.simulated:
                can_play = measured.record(pair.player).check().can_play
                if pair.relation is Relation.COPY:
                    parent = population.load(owner.file, population.simulated).network
                    lost = measured.impact(parent, pair.player)
            has_weights = pair.player is not None and method is Method.KEYED
            for weights in self._selection.weights if has_weights else (False,):
                finding = measured.finding(identity, claim, pair.suspect, weights=weights)
                yield PairResult(
                    env=population.name,
                    recorded=task.simulator is None,
                    weights=weights,
                    has_frames=task.spaces.has_frames,
                    actions=task.spaces.actions.kind,
                    owner=owner.label,
                    suspect=pair.name,
                    relation=pair.relation,
                    kind=pair.kind,
                    can_play=can_play,
                    impact=lost,
                    left_out=_why_left_out(pair, task, pool, finding, lost),
                    finding=finding,
                )

        return results

    def _listed(self, owner: AgentEntry, task: Task) -> Iterator[_Pair]:
        population, ours = self._population, self._lineage[owner.label]
        for agent in self._game.agents:
            if agent is owner:
                continue
            theirs = self._lineage[agent.label]
            if theirs[-1] == ours[-1]:
                relation, kind = Relation.COPY, agent.kind if owner.label in theirs else "relative"
            else:
                is_twin = agent.start is not None and agent.start == owner.start
                relation, kind = Relation.INDEPENDENT, TWIN if is_twin else OTHER_STRANGER
            file = population.load(agent.file, task.profile)
            player = population.load(agent.file, population.profile).suspect
            yield _Pair(
                agent.label, relation, kind, file.suspect, player, file.network.graph.digest
            )

    def _copies(self, owner: AgentEntry) -> Iterator[_Pair]:
        parent = self._population.load(owner.file, self._population.profile).network
        for attack in self._game.copies if owner.copied else ():
            copy = self._measured.attacked(parent, steps_in(attack))
            yield _Pair(f"{owner.label} + {attack}", Relation.COPY, attack, copy, copy)

    def _endpoints(self, owner: AgentEntry, task: Task) -> Iterator[_Pair]:
        """Bots and evaders, of which nobody has the weights."""
        population = self._population
        model = population.load(self._game.agents[0].file, population.profile)
        for name, make in bots_like(model.network, self._seed).items() if self._game.bots else ():
            bot = LazySuspect.of_policy((name, model.suspect.identity), make)
            yield _Pair(name, Relation.BOT, "bots", bot)
        if not (self._game.evaders and owner.copied):
            return
        file = population.load(owner.file, population.profile)
        detectors = dict(evaders.DETECTORS)
        if not task.spaces.has_frames:
            detectors["unusual states"] = evaders.by_unusual_states(
                task.states.observations
                if isinstance(task.states, Recorded)
                else recordings.from_bytes(population.own_states(owner))
            )
        decoys: dict[str, Policy] = {
            "one action": Constant(task.spaces.actions.idle(1)),
            "an untrained network": untrained(file.network, self._seed),
        }
        for sign, detector in detectors.items():
            for answers, decoy in decoys.items():
                name = f"{owner.label}, evading by {sign} with {answers}"
                load = partial(evaders.evading, file.network, decoy, detector)
                evader = LazySuspect((file.suspect.identity, sign, answers), load, is_stateful=True)
                yield _Pair(name, Relation.EVADER, f"evades by {sign}", evader)


def _why_left_out(
    pair: _Pair, task: Task, pool: Pool, finding: Finding, lost: float | None
) -> str | None:
    is_undecided = finding.method is Method.KEYED and finding.verdict is Verdict.INCONCLUSIVE
    if is_undecided and task.simulator and task.spaces.has_frames and not finding.calibrated:
        return "too few controls"
    if any(pair.digest == reference.digest for reference in pool.references):
        return "the suspect shaped the masks"
    if lost is not None and lost >= MAX_USEFUL_IMPACT:
        return f"the copy lost {MAX_USEFUL_IMPACT:.0%} or more of the achievable return"
    return None
