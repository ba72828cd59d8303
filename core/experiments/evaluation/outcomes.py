"""Each pair's outcome, and their counts. Needs no torch."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from pydantic import BaseModel

from flare.formats.results import Finding, Method, Verdict
from flare.rules.scores import upper_rate


class Relation(StrEnum):
    INDEPENDENT = "independent"
    BOT = "bot"
    COPY = "copy"


class Outcome(BaseModel):
    env: str
    owner: str
    suspect: str
    relation: Relation
    kind: str
    impact: float | None
    """For a copy, the share of its parent's achievable return that it lost."""
    left_out: str | None
    """Why the pair does not count, if so."""
    finding: Finding


class Tally(BaseModel):
    """Bounds are one-sided 95% Clopper–Pearson. Pairs that share an agent are not independent."""

    env: str
    relation: Relation
    kind: str
    method: Method
    pairs: int
    left_out: int
    agents: int
    """Distinct agents behind the pairs. A made copy counts as its parent."""
    match: int
    inconclusive: int
    no_match: int
    wrong: int
    """False matches among strangers; among copies, those that were cleared."""
    wrong_at_most: float
    inconclusive_at_most: float


ALL_COPIES = "all copies"


def tally(outcomes: Iterable[Outcome]) -> list[Tally]:
    """One for each game, kind and method, and one more for all of a game's copies."""
    groups: dict[tuple[str, Relation, str, Method], list[Outcome]] = {}
    for outcome in outcomes:
        kinds = [ALL_COPIES] if outcome.relation is Relation.COPY else []
        for kind in (*kinds, outcome.kind):
            key = (outcome.env, outcome.relation, kind, outcome.finding.method)
            groups.setdefault(key, []).append(outcome)
    envs = list(dict.fromkeys(env for env, *_ in groups))
    order = sorted(groups, key=lambda key: (envs.index(key[0]), list(Relation).index(key[1])))
    return [_count(*key, groups[key]) for key in order]


def _count(
    env: str, relation: Relation, kind: str, method: Method, outcomes: Sequence[Outcome]
) -> Tally:
    counted = [outcome for outcome in outcomes if not outcome.left_out]
    verdicts = [outcome.finding.verdict for outcome in counted]
    wrong = verdicts.count(Verdict.NO_MATCH if relation is Relation.COPY else Verdict.MATCH)
    undecided = verdicts.count(Verdict.INCONCLUSIVE)
    agents = {outcome.owner for outcome in counted}
    if relation is Relation.INDEPENDENT:
        agents |= {outcome.suspect for outcome in counted}
    return Tally(
        env=env,
        relation=relation,
        kind=kind,
        method=method,
        pairs=len(counted),
        left_out=len(outcomes) - len(counted),
        agents=len(agents),
        match=verdicts.count(Verdict.MATCH),
        inconclusive=undecided,
        no_match=verdicts.count(Verdict.NO_MATCH),
        wrong=wrong,
        wrong_at_most=upper_rate(wrong, len(counted)),
        inconclusive_at_most=upper_rate(undecided, len(counted)),
    )
