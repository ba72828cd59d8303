"""Each test's score, set against the controls' scores on the same queries. Needs no torch.

Every margin has a floor, since a real stranger can lie well outside a small pool's range.
docs/method.md says which agents fixed these numbers. Changing one makes a new rule version.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from flare.formats.pool import MIN_CONTROLS
from flare.formats.results import Score
from flare.policy import NO_ANSWER, Actions
from flare.rules import scores
from flare.rules.scores import Estimate, Units
from flare.rules.transcript import PROBE_QUERIES, SIDE_STEPS, Answers

_HIGHEST_BAR = 0.9
_BOUNDARY_FLOOR = 0.5


@dataclass(frozen=True)
class Table:
    """One test's answers, without the queries that the suspect failed."""

    units: Units
    owner: Actions
    suspect: Actions
    controls: NDArray[np.int64]
    failed: int

    @classmethod
    def of(cls, answers: Answers, *, in_a_row: int = 1) -> Self:
        """Queries that belong together, `in_a_row` at a time, all fail if one does."""
        rows = (answers.units, answers.owner, answers.suspect, *answers.controls)
        matrix = np.array(rows, dtype=np.int64)
        kept = (matrix[2] != NO_ANSWER).reshape(-1, in_a_row).all(1).repeat(in_a_row)
        units, owner, suspect = matrix[:3, kept]
        return cls(units, owner, suspect, matrix[3:, kept], int((~kept).sum()))

    def __len__(self) -> int:
        return len(self.units)


@dataclass(frozen=True)
class Reading:
    """A clean or boundary score, and what it amounts to."""

    score: Score
    meaning: str
    """What the score says, in words."""
    has_room: bool
    """Whether a lightly changed copy could stand out from these controls at all."""
    is_clearly_above: bool
    is_far_above: bool

    @property
    def is_strangers(self) -> bool:
        return self.score.value <= self.score.stranger_limit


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
    limit, far = max(0.08 * floor, 1.25 * top + 0.03), max(0.2 * floor, 1.5 * top + 0.12)
    score = _score(share(table.suspect), len(table), controls, limit)
    return Reading(
        score,
        f"The suspect's actions explain {score.value:.0%} of the variety in the owner's",
        has_room=far <= _HIGHEST_BAR,
        is_clearly_above=score.low > limit + 0.02,
        is_far_above=score.low > far,
    )


def read_boundary(table: Table) -> Reading:
    """Accuses only at a step so fine that the controls fail it. Clears only at the widest.

    In a simple task, two strangers' boundaries can nearly coincide by chance: in CartPole they
    have passed 70% of the widest probes, and three times as many as the best control.
    """
    steps = [_boundary_score(table, index) for index in range(len(SIDE_STEPS))]
    bars = [max(_BOUNDARY_FLOOR, 4 * max(step.controls, default=0.0)) for step in steps]
    fine = bars.index(min(bars)) if len(table.controls) >= MIN_CONTROLS else -1
    is_above = steps[fine].low > bars[fine]
    shown = fine if is_above or bars[fine] > _HIGHEST_BAR else 0
    return Reading(
        steps[shown],
        f"The suspect changes its action where the owner's policy does, to within "
        f"{SIDE_STEPS[shown]:.1%} of a probe's length, on {steps[shown].value:.0%} of probes",
        has_room=bars[fine] <= _HIGHEST_BAR,
        is_clearly_above=is_above,
        is_far_above=is_above,
    )


def _boundary_score(table: Table, step: int) -> Score:
    def share(answers: Actions) -> Estimate:
        sides = (answers == table.owner).reshape(-1, len(SIDE_STEPS), 2)[:, step]
        return scores.hit_share(sides.all(1), table.units[::PROBE_QUERIES])

    controls = [share(answers).value for answers in table.controls]
    limit = max(0.15, max(controls, default=0.0) + 0.02)
    return _score(share(table.suspect), len(table) // len(SIDE_STEPS), controls, limit)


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
