"""Putting a bank's queries to a suspect, which is only ever observations in, actions out."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flare.core.fingerprint.queries import Bank, Kind, Rows
from flare.core.fingerprint.sets import Masks
from flare.errors import RemoteError
from flare.policy import NO_ANSWER, Actions, Policy
from flare.progress import Progress, silent
from flare.rules.transcript import PROBE_QUERIES

CLEAN_QUERIES = 800
QUERIES_PER_MASK = 10
PROBES = 320
"""With the repeated queries, under the 2,000 that a remote suspect is asked by default."""
REPEATED_QUERIES = 40
"""Asked twice in the first round, to learn whether the suspect's answers vary."""
ASKINGS = (1, 8, 32, 128)
"""How often an unsettled query has been asked after each round."""

_SETTLED_SPREADS = 2.0
_REPORT_EVERY = 128


def draw_rows(bank: Bank, rng: np.random.Generator) -> Rows:
    """This verification's queries, in the bank's order."""
    clean, masked, sides = (bank.rows(kind) for kind in Kind)
    drawn = [rng.permutation(clean)[:CLEAN_QUERIES]]
    for mask in np.unique(bank.units[masked]):
        drawn.append(rng.permutation(masked[bank.units[masked] == mask])[:QUERIES_PER_MASK])
    drawn.append(rng.permutation(sides.reshape(-1, PROBE_QUERIES))[:PROBES].ravel())
    return np.sort(np.concatenate(drawn))


def question(
    suspect: Policy,
    bank: Bank,
    rows: Rows,
    masks: Masks,
    *,
    actions: int,
    rng: np.random.Generator,
    budget: int | None = None,
    progress: Progress = silent,
) -> Iterator[tuple[Actions, float]]:
    """After each round: the usual answer to each row, and the share of rows where it is clear.

    A steady suspect takes one round. One that samples its actions, or plays some at random,
    still has a favourite in each state, and further rounds find it. Every round is shuffled,
    so the order tells a suspect nothing. A round that would pass `budget` is not begun.
    """
    counts = np.zeros((len(rows), actions), dtype=np.int64)
    # Ties must not go to the lowest action, which could pass for a habit.
    tie_break = rng.random(counts.shape) / 2

    def ask(places: Rows) -> None:
        places = rng.permutation(places)
        for start in range(0, len(places), _REPORT_EVERY):
            progress(start / len(places), "questioning the suspect")
            part = places[start : start + _REPORT_EVERY]
            answers = bank.ask(suspect, rows[part], masks)
            valid = (answers >= 0) & (answers < actions)
            np.add.at(counts, (part[valid], answers[valid]), 1)

    def favourites() -> Actions:
        return np.where(counts.any(1), (counts + tie_break).argmax(1), NO_ANSWER)

    everything = np.arange(len(rows))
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
