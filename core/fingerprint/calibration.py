"""Each test's score, set against the controls' scores on the same queries. Needs no torch.

Every margin has a floor, since a real stranger can lie well outside a small pool's range.
docs/method.md says which agents fixed these numbers. Changing one makes a new rule version.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from core.fingerprint import scores
from core.fingerprint.results import Score
from core.fingerprint.scores import Estimate, Units
from core.fingerprint.transcript import NO_ANSWER, Answers
from core.policies.policy import Actions


@dataclass(frozen=True)
class Table:
    """One test's answers, without the queries that the suspect failed."""

    units: Units
    owner: Actions
    suspect: Actions
    controls: NDArray[np.int64]
    failed: int

    @classmethod
    def of(cls, answers: Answers, *, paired: bool = False) -> Self:
        rows = (answers.units, answers.owner, answers.suspect, *answers.controls)
        matrix = np.array(rows, dtype=np.int64)
        kept = matrix[2] != NO_ANSWER
        if paired:
            kept = kept.reshape(-1, 2).all(1).repeat(2)
        units, owner, suspect = matrix[:3, kept]
        return cls(units, owner, suspect, matrix[3:, kept], int((~kept).sum()))

    def __len__(self) -> int:
        return len(self.units)


@dataclass(frozen=True)
class Reading:
    """A score, with the bars that its lower bound must pass to be evidence of copying."""

    score: Score
    clear_bar: float
    far_bar: float

    @property
    def is_strangers(self) -> bool:
        return self.score.value <= self.score.stranger_limit

    @property
    def is_clearly_above(self) -> bool:
        return self.score.low > self.clear_bar

    @property
    def is_far_above(self) -> bool:
        return self.score.low > self.far_bar


@dataclass(frozen=True)
class MaskReading:
    score: Score
    high_bar: float
    agreements: tuple[float, ...]

    @property
    def is_strangers(self) -> bool:
        return self.score.value <= self.score.stranger_limit

    @property
    def is_high(self) -> bool:
        return self.score.value >= self.high_bar and self.score.low > self.score.stranger_limit


def read_clean(table: Table) -> Reading:
    def share(answers: Actions) -> Estimate:
        return scores.information_share(table.owner, answers, table.units)

    controls = [share(answers).value for answers in table.controls]
    top = max(controls, default=0.0)
    # For an owner that hardly varies, a large share is very little information. So the floors
    # rise once its entropy is below that of a fair coin.
    floor = max(1.0, 0.7 / max(scores.entropy(table.owner), 1e-3))
    limit = max(0.10 * floor, 1.25 * top + 0.03)
    score = _score(share(table.suspect), len(table), controls, limit)
    return Reading(score, limit + 0.03, max(0.22 * floor, 1.5 * top + 0.12))


def read_boundary(table: Table) -> Reading:
    def share(answers: Actions) -> Estimate:
        both_sides = (answers == table.owner).reshape(-1, 2).all(1)
        return scores.hit_share(both_sides, table.units[::2])

    controls = [share(answers).value for answers in table.controls]
    top = max(controls, default=0.0)
    limit, far = max(0.15, top + 0.02), max(0.5, 1.5 * top + 0.2)
    return Reading(_score(share(table.suspect), len(table), controls, limit), far, far)


def read_masks(
    table: Table, targets: Actions, actions: int, *, spelling: Actions | None = None
) -> MaskReading:
    """`spelling[a]` is what the suspect plays where it means the owner's action a."""
    wanted = targets[table.units]
    hits = table.suspect == (wanted if spelling is None else spelling[wanted])
    own, *controls = (
        scores.hit_share(answers == wanted, table.units).value
        for answers in (table.owner, *table.controls)
    )
    # Masks do not drive every owner fully, so both bars follow what they do to the owner.
    chance = 1 / actions
    reach = max(own - chance, 0.4)
    limit = max(chance + 0.3 * reach, max(controls, default=0.0) + 0.1)
    return MaskReading(
        _score(scores.hit_share(hits, table.units), len(table), controls, limit),
        chance + 0.55 * reach,
        tuple(scores.unit_means(hits, table.units).round(6).tolist()),
    )


def learn_spelling(clean: Table, actions: int) -> Actions:
    """The renaming of actions that best explains the clean answers. It never sees the targets."""
    counts = scores.joint_counts(clean.owner, clean.suspect, actions)
    # The half makes a tie keep its name.
    spelling: Actions = linear_sum_assignment(counts + np.eye(actions) / 2, maximize=True)[1]
    return spelling


def _score(estimate: Estimate, queries: int, controls: list[float], limit: float) -> Score:
    return Score(
        value=estimate.value,
        low=estimate.low,
        high=estimate.high,
        queries=queries,
        controls=tuple(controls),
        stranger_limit=round(min(limit, 1.0), 6),
    )
