"""Each pair's result, and their counts. Needs no torch."""

from collections.abc import Sequence
from enum import StrEnum

from pydantic import BaseModel

from flare.formats.profile import ActionKind
from flare.formats.results import Finding, Method, Verdict
from flare.rules.scores import upper_rate

TWIN, OTHER_STRANGER = "twin", "other stranger"
ALL_GAMES = "all games"


class Relation(StrEnum):
    INDEPENDENT = "independent"
    BOT = "bot"
    COPY = "copy"
    EVADER = "evader"


class PairResult(BaseModel):
    env: str
    recorded: bool
    """It was judged from the owner's observations, with no simulator."""
    weights: bool
    """The verifier had the suspect's weights."""
    has_frames: bool
    actions: ActionKind
    owner: str
    suspect: str
    relation: Relation
    kind: str
    can_play: bool | None
    impact: float | None
    """For a copy, the share of its parent's achievable return that it lost."""
    left_out: str | None
    """Why the pair does not count, if so."""
    finding: Finding

    @property
    def is_wrong(self) -> bool:
        is_copy = self.relation in (Relation.COPY, Relation.EVADER)
        return self.finding.verdict is (Verdict.NO_MATCH if is_copy else Verdict.MATCH)

    def kinds(self) -> list[str]:
        """The rows that it counts in, from the widest."""
        if self.relation is Relation.INDEPENDENT:
            plays = self.kind == OTHER_STRANGER and self.can_play
            return ["independent", self.kind, *([f"{self.kind} that plays"] if plays else [])]
        return ["all copies", self.kind] if self.relation is Relation.COPY else [self.kind]


class Tally(BaseModel):
    """Bounds are one-sided 95% Clopper–Pearson. Pairs that share an agent are not independent."""

    env: str
    relation: Relation
    kind: str
    method: Method
    recorded: bool
    weights: bool
    pairs: int
    left_out: int
    agents: int
    """Distinct agents behind the pairs. A copy counts as its parent."""
    match: int
    inconclusive: int
    no_match: int
    wrong: int
    """False matches among strangers; among copies, those that were cleared."""
    wrong_left_out: int
    wrong_at_most: float
    inconclusive_at_most: float


def tally(results: Sequence[PairResult]) -> list[Tally]:
    """One for each game, kind and way of judging. Several games are also counted together."""
    envs = list(dict.fromkeys(result.env for result in results))
    together = [ALL_GAMES] if len(envs) > 1 else []
    groups: dict[tuple[object, ...], tuple[str, str, list[PairResult]]] = {}
    for result in results:
        way = (result.relation, result.finding.method, result.recorded, result.weights)
        for env in (result.env, *together):
            for kind in result.kinds():
                groups.setdefault((env, kind, way), (env, kind, []))[2].append(result)
    rows, envs = [_count(*group) for group in groups.values()], envs + together
    return sorted(rows, key=lambda row: (envs.index(row.env), list(Relation).index(row.relation)))


def _count(env: str, kind: str, results: Sequence[PairResult]) -> Tally:
    """Of pairs that have one relation and were judged in one way."""
    first, counted = results[0], [result for result in results if not result.left_out]
    verdicts = [result.finding.verdict for result in counted]
    wrong, undecided = sum(r.is_wrong for r in counted), verdicts.count(Verdict.INCONCLUSIVE)
    return Tally(
        env=env,
        relation=first.relation,
        kind=kind,
        method=first.finding.method,
        recorded=first.recorded,
        weights=first.weights,
        pairs=len(counted),
        left_out=len(results) - len(counted),
        agents=count_agents(counted),
        match=verdicts.count(Verdict.MATCH),
        inconclusive=undecided,
        no_match=verdicts.count(Verdict.NO_MATCH),
        wrong=wrong,
        wrong_left_out=sum(result.is_wrong for result in results) - wrong,
        wrong_at_most=upper_rate(wrong, len(counted)),
        inconclusive_at_most=upper_rate(undecided, len(counted)),
    )


def count_agents(results: Sequence[PairResult]) -> int:
    strangers = {(r.env, r.suspect) for r in results if r.relation is Relation.INDEPENDENT}
    return len(strangers | {(result.env, result.owner) for result in results})


def way_in_words(method: Method, recorded: bool, weights: bool) -> str:
    source = ", no simulator" if recorded else ""
    return f"{method}, {'files' if weights else 'black box'}{source}"
