"""How many masks, how long a window, which threshold; and what verification costs an agent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from flare.core.attacks.impact import impact
from flare.core.experiments import published as paper
from flare.core.experiments.measurements import LazySuspect
from flare.core.experiments.published import published
from flare.core.experiments.study import Row
from flare.core.experiments.trials import Trials
from flare.core.fingerprint.flare_trial import WINDOW, run_trial
from flare.core.seeds import stream
from flare.evidence.encoding import sha256_hex
from flare.rules.scores import unit_means

_NEGATIVES = 3


def sweeps(trials: Trials) -> Iterator[Row]:
    """The suspect is the longest-tuned copy. Keyed queries are out of play, and have no window."""
    suspect, steps = trials.suspect(trials.tuned()[-1]), trials.scale.episode_steps
    keyed, usual = (
        trials.finding(suspect, trials.keyed).mask_agreements,
        _masked_play(trials, suspect, WINDOW, steps),
    )

    def row(sweep: str, value: int, played: Row, count: int | None) -> Row:
        return trials.heading(sweep=sweep, value=value) | {
            "flare_aa": _mean(played["agreements"][:count]),
            "return": _mean(played["returns"][:count]),
            "keyed_mask": _mean(keyed[:count]),
        }

    for count in range(1, len(usual["returns"]) + 1):
        yield row("masks", count, usual, count)
    for window in trials.scale.windows:
        yield row("window", window, _masked_play(trials, suspect, window, steps), None)
    positives = [trials.itself, *map(trials.suspect, trials.tuned())]
    negatives = [trials.suspect(network) for network in trials.victim.strangers.values()][
        :_NEGATIVES
    ]
    best = published(paper.BEST_THRESHOLD, trials.study.profile, trials.victim.algorithm, 0)
    for method, claim in {"flare": trials.flare, "keyed": trials.keyed}.items():
        copies, strangers = (
            [agreement for one in group for agreement in trials.finding(one, claim).mask_agreements]
            for group in (positives, negatives)
        )
        if copies and strangers:
            figures = roc(copies, strangers) | {
                "paper_threshold": best if method == "flare" else None
            }
            yield trials.heading(sweep=f"{method} ROC") | figures


def cost(trials: Trials) -> Iterator[Row]:
    """Eq. 6, from the same start states. The keyed method's queries never enter a game."""
    steps = trials.scale.cost_steps
    row = trials.heading() | dict.fromkeys(
        ("return", "masked_return", "worst_return", "flare_impact")
    )
    if count := len(trials.flare.fingerprints.masks):
        measured = replace(trials.measured, episodes=count, max_steps=steps)
        own, least = (
            measured.mean_return(trials.itself),
            measured.worst_return(trials.victim.network),
        )
        masked = float(
            np.mean(_masked_play(trials, trials.itself, WINDOW, steps, count)["returns"])
        )
        row |= {"return": own, "masked_return": masked, "worst_return": least}
        row["flare_impact"] = impact(own, masked, least)
    keyed = trials.finding(trials.itself, trials.keyed)
    yield row | {
        "flare_masked_steps": count * WINDOW,
        "keyed_queries_out_of_play": sum(
            score.queries for score in (keyed.clean, keyed.mask) if score
        ),
        "paper_impact": published(paper.COST, trials.study.profile, trials.victim.algorithm, 0),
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
    trials: Trials, suspect: LazySuspect, window: int, steps: int, episodes: int | None = None
) -> Row:
    """Each mask's agreement, and the return of its episode."""
    study, claim, games = trials.study, trials.flare, (episodes or trials.scale.episodes, steps)

    def play() -> Row:
        if not len(masks := claim.fingerprints.masks):
            return {"agreements": [], "returns": []}
        measured = replace(trials.measured, episodes=games[0], max_steps=steps)
        record, rng = measured.record(suspect), stream(study.seed, "windows")
        progress = study.stage(f"{trials.victim.name}: window of {window}")
        answers, returns = run_trial(
            record, claim.owner, masks, rng=rng, window=window, progress=progress
        )
        same = unit_means(
            np.array(answers.owner) == np.array(answers.suspect), np.array(answers.units, np.int64)
        )
        return {"agreements": same.tolist(), "returns": returns.tolist()}

    made = sha256_hex(claim.fingerprints.to_bytes())
    return study.figures(("masked play", made, suspect.identity, window, games), play)


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if len(values) else None
