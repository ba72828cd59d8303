"""Each test's score, set against the controls' scores on the same queries.

Every margin has a floor, since a real stranger can lie well outside a small pool's range.
docs/method.md says which agents fixed these numbers. Changing one makes a new rule version.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from flare.actions import NO_ANSWER, Actions
from flare.formats.results import Score
from flare.rules.scores import Estimate, Units
from flare.rules.transcript import Answers

HIGHEST_BAR = 0.9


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
class Standing:
    """A clean or boundary score, and what it amounts to."""

    table: Table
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


def as_score(estimate: Estimate, queries: int, controls: list[float], limit: float) -> Score:
    return Score(
        value=estimate.value,
        low=estimate.low,
        high=estimate.high,
        queries=queries,
        controls=tuple(controls),
        stranger_limit=round(min(limit, 1.0), 6),
    )
