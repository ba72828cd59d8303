"""How many masks, how long a window, which threshold; and what verification costs an agent."""

from collections.abc import Iterator, Sequence

import numpy as np

from flare.core.attacks.impact import impact
from flare.core.experiments import published as paper
from flare.core.experiments.context import Row
from flare.core.experiments.published import published
from flare.core.experiments.trials import Lab, TrialAgent
from flare.core.fingerprint.flare_trial import WINDOW, run_trial
from flare.core.seeds import stream
from flare.evidence.encoding import sha256_hex
from flare.rules.scores import unit_means

_NEGATIVES = 3


def sweeps(lab: Lab) -> Iterator[Row]:
    """The suspect is the longest-tuned copy. Keyed queries are out of play, and have no window."""
    suspect, steps = TrialAgent.of(lab.tuned()[-1]), lab.scale.episode_steps
    keyed, usual = (
        lab.finding(suspect, lab.keyed).mask_agreements,
        _masked_play(lab, suspect, WINDOW, steps),
    )

    def row(sweep: str, value: int, played: Row, count: int | None) -> Row:
        return lab.heading(sweep=sweep, value=value) | {
            "flare_aa": _mean(played["agreements"][:count]),
            "return": _mean(played["returns"][:count]),
            "keyed_mask": _mean(keyed[:count]),
        }

    for count in range(1, len(usual["returns"]) + 1):
        yield row("masks", count, usual, count)
    for window in lab.scale.windows:
        yield row("window", window, _masked_play(lab, suspect, window, steps), None)
    positives = [lab.itself, *map(TrialAgent.of, lab.tuned())]
    negatives = [TrialAgent.of(network) for network in lab.victim.strangers.values()][:_NEGATIVES]
    best = published(paper.BEST_THRESHOLD, lab.desk.profile, lab.victim.algorithm, 0)
    for method, claim in {"flare": lab.flare, "keyed": lab.keyed}.items():
        copies, strangers = (
            [agreement for one in group for agreement in lab.finding(one, claim).mask_agreements]
            for group in (positives, negatives)
        )
        if copies and strangers:
            figures = roc(copies, strangers) | {
                "paper_threshold": best if method == "flare" else None
            }
            yield lab.heading(sweep=f"{method} ROC") | figures


def cost(lab: Lab) -> Iterator[Row]:
    """Eq. 6, from the same start states. The keyed method's queries never enter a game."""
    steps = lab.scale.cost_steps
    row = lab.heading() | dict.fromkeys(("return", "masked_return", "worst_return", "flare_impact"))
    if count := len(lab.flare.fingerprints.masks):
        own, least = (
            float(lab.record(s, (count, steps)).episodes().returns.mean())
            for s in (lab.itself, lab.worst)
        )
        masked = float(np.mean(_masked_play(lab, lab.itself, WINDOW, steps, count)["returns"]))
        row |= {"return": own, "masked_return": masked, "worst_return": least}
        row["flare_impact"] = impact(own, masked, least)
    keyed = lab.finding(lab.itself, lab.keyed)
    yield row | {
        "flare_masked_steps": count * WINDOW,
        "keyed_queries_out_of_play": sum(
            score.queries for score in (keyed.clean, keyed.mask) if score
        ),
        "paper_impact": published(paper.COST, lab.desk.profile, lab.victim.algorithm, 0),
    }


def roc(positives: Sequence[float], negatives: Sequence[float]) -> Row:
    """Of the test "AA ≥ τ". The best τ has the largest TPR − FPR."""
    thresholds = np.unique([*positives, *negatives, np.inf])[::-1]
    hits, alarms = (
        (np.array(group) >= thresholds[:, None]).mean(1) for group in (positives, negatives)
    )
    best = 1 + int(np.argmax((hits - alarms)[1:]))
    return {
        "auc": float(np.trapezoid(hits, alarms)),
        "best_threshold": float(thresholds[best]),
        "curve": [alarms.tolist(), hits.tolist()],
    }


def _masked_play(
    lab: Lab, suspect: TrialAgent, window: int, steps: int, episodes: int | None = None
) -> Row:
    """Each mask's agreement, and the return of its episode."""
    desk, claim, games = lab.desk, lab.flare, (episodes or lab.scale.episodes, steps)

    def play() -> Row:
        if not len(masks := claim.fingerprints.masks):
            return {"agreements": [], "returns": []}
        record, rng = lab.record(suspect, games), stream(desk.seed, "windows")
        progress = desk.stage(f"{lab.victim.name}: window of {window}")
        answers, returns = run_trial(
            record, claim.owner, masks, rng=rng, window=window, progress=progress
        )
        same = unit_means(
            np.equal(answers.owner, answers.suspect), np.array(answers.units, np.int64)
        )
        return {"agreements": same.tolist(), "returns": returns.tolist()}

    made = sha256_hex(claim.fingerprints.to_bytes())
    return desk.figures(("masked play", made, suspect.identity, window, games), play)


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if len(values) else None
