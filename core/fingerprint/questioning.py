"""Putting queries to a suspect, which is only ever observations in, actions out."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from flare.actions import NO_ANSWER, Actions, ActionSpace
from flare.errors import RemoteError
from flare.progress import Progress, silent
from flare.rules.rule import Rows

REPEATED_QUERIES = 40
"""Asked twice in the first round, to learn whether the suspect's answers vary."""
ASKINGS = (1, 8, 32, 128)
"""How often an unsettled query has been asked after each round."""

_SETTLED_SPREADS = 2.0
_REPORT_EVERY = 128


def question(
    answer: Callable[[Rows], Actions],
    queries: int,
    actions: ActionSpace,
    *,
    rng: np.random.Generator,
    budget: int | None = None,
    progress: Progress = silent,
) -> Iterator[tuple[Actions, float]]:
    """After each round: the usual answer to each row, and the share of rows where it is clear.

    A steady suspect takes one round. One that samples its actions, or plays some at random,
    still has a favourite in each state, and further rounds find it. Every round is shuffled,
    so the order tells a suspect nothing. A round that would pass `budget` is not begun.
    """
    counts = np.zeros((queries, actions.size), dtype=np.int64)
    # Ties must not go to the lowest action, which could pass for a habit.
    tie_break = rng.random(counts.shape) / 2

    def ask(places: Rows) -> None:
        places = rng.permutation(places)
        for start in range(0, len(places), _REPORT_EVERY):
            progress(start / len(places), "questioning the suspect")
            part = places[start : start + _REPORT_EVERY]
            answers = answer(part)
            valid = actions.is_valid(answers)
            np.add.at(counts, (part[valid], answers[valid]), 1)

    def favourites() -> Actions:
        return np.where(counts.any(1), (counts + tie_break).argmax(1), NO_ANSWER)

    everything = np.arange(queries)
    first = np.concatenate([everything, rng.permutation(everything)[:REPEATED_QUERIES]])
    spent = len(first)
    if budget is not None and spent > budget:
        raise RemoteError(
            f"The tests need {spent:,} observations, and the suspect's query budget is "
            f"{budget:,}. Nothing was sent. Add the suspect again with a larger budget."
        )
    ask(first)
    if ((counts > 0).sum(1) <= 1).all():
        yield favourites(), 1.0
        return
    for asked, wanted in zip(ASKINGS, (*ASKINGS[1:], None), strict=True):
        settled = _settled(counts)
        yield favourites(), float(settled.mean())
        if wanted is None or settled.all():
            return
        again = np.repeat(np.flatnonzero(~settled), wanted - asked)
        spent += len(again)
        if budget is not None and spent > budget:
            return
        ask(again)


def _settled(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Where the favourite leads the runner-up by more than a fair coin would."""
    second, first = np.sort(counts, axis=1)[:, -2:].T
    return np.asarray(first - second > _SETTLED_SPREADS * np.sqrt(first + second))
