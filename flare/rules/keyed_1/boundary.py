"""The boundary test, for vector observations, where masks do not separate agents."""

import numpy as np

from flare.actions import Actions
from flare.formats.pool import MIN_CONTROLS
from flare.formats.results import Score
from flare.policy import Observations, Policy, Spaces
from flare.rules import scores
from flare.rules.keyed_1.calibration import HIGHEST_BAR, Standing, Table, as_score
from flare.rules.rule import Queries, QueryInputs, Rows
from flare.rules.scores import Estimate, Units
from flare.rules.transcript import Transcript

SIDE_STEPS = (0.04, 0.012, 0.004)
"""How far a probe's queries lie from the boundary, as shares of the line that crosses it."""
PROBE_QUERIES = 2 * len(SIDE_STEPS)

_PROBES = 1000
_PROBES_ASKED = 320
"""With the repeated queries, under the 2,000 that a remote suspect is asked by default."""
_BOUNDARY_FLOOR = 0.5
_SPREAD = 3.0
"""Far from the states of play, no reward has shaped the boundary: it is the agent's own."""
_BISECTIONS = 16
_DRAWS_PER_PROBE = 8


class BoundaryTest:
    name, code, adds_masks, records_inputs = "boundary", 2, False, False

    def applies(self, spaces: Spaces) -> bool:
        return not spaces.has_frames

    def prepare(self, inputs: QueryInputs, rng: np.random.Generator) -> Queries:
        probes = make_probes(inputs.owner, inputs.states.observations, count=_PROBES, rng=rng)
        sides = probes.reshape(-1, *probes.shape[2:])
        return Queries(sides, np.arange(len(sides)) // PROBE_QUERIES)

    def draw(self, units: Units, rng: np.random.Generator) -> Rows:
        probes = np.arange(len(units)).reshape(-1, PROBE_QUERIES)
        return rng.permutation(probes)[:_PROBES_ASKED].ravel()

    def score(self, transcript: Transcript) -> Standing:
        """Accuses only at a step so fine that the controls fail it. Clears only at the widest.

        In a simple task, two strangers' boundaries can nearly coincide by chance: in CartPole they
        have passed 70% of the widest probes, and three times as many as the best control.
        """
        table = Table.of(transcript.answers[self.name], in_a_row=PROBE_QUERIES)
        steps = [_score_at(table, index) for index in range(len(SIDE_STEPS))]
        bars = [max(_BOUNDARY_FLOOR, 4 * max(step.controls, default=0.0)) for step in steps]
        fine = bars.index(min(bars)) if len(table.controls) >= MIN_CONTROLS else -1
        is_above = steps[fine].low > bars[fine]
        shown = fine if is_above or bars[fine] > HIGHEST_BAR else 0
        return Standing(
            table,
            steps[shown],
            f"The suspect changes its action where the owner's policy does, to within "
            f"{SIDE_STEPS[shown]:.1%} of a probe's length, on {steps[shown].value:.0%} of probes",
            has_room=bars[fine] <= HIGHEST_BAR,
            is_clearly_above=is_above,
            is_far_above=is_above,
        )


def make_probes(
    owner: Policy, states: Observations, *, count: int, rng: np.random.Generator
) -> Observations:
    """Up to `count` probes, (probes, queries, *shape): both sides of the boundary at each step."""
    noise = rng.standard_normal((2, count * _DRAWS_PER_PROBE, *states.shape[1:]))
    starts, ends = (states.mean(0) + _SPREAD * states.std(0) * noise).astype(np.float32)
    first = owner.act(starts)
    crossing = np.flatnonzero(first != owner.act(ends))[:count]
    starts, spans, first = starts[crossing], (ends - starts)[crossing], first[crossing]

    def at(shares: Observations) -> Observations:
        return np.asarray(starts + (spans.T * shares).T, dtype=np.float32)

    place = np.full(len(starts), 0.5)
    for bisection in range(_BISECTIONS):
        place += np.where(owner.act(at(place)) == first, 1, -1) / 2 ** (bisection + 2)
    sides = [at(place + side * step) for step in SIDE_STEPS for side in (-1, 1)]
    answers = np.stack([owner.act(side) for side in sides])
    return np.compress((answers[::2] != answers[1::2]).all(0), np.stack(sides, axis=1), axis=0)


def _score_at(table: Table, step: int) -> Score:
    def share(answers: Actions) -> Estimate:
        sides = (answers == table.owner).reshape(-1, len(SIDE_STEPS), 2)[:, step]
        return scores.hit_share(sides.all(1), table.units[::PROBE_QUERIES])

    controls = [share(answers).value for answers in table.controls]
    limit = max(0.15, max(controls, default=0.0) + 0.02)
    return as_score(share(table.suspect), len(table) // len(SIDE_STEPS), controls, limit)
