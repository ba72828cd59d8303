"""The keyed method's verdict. A false match is the worst fault, so doubt is `inconclusive`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flare.formats.pool import MIN_CONTROLS, Role, how_to_add
from flare.formats.results import ErrorFigures, Finding, Method, Rank, Score, Verdict
from flare.rules import scores
from flare.rules.keyed_1.boundary import BoundaryTest
from flare.rules.keyed_1.calibration import Standing, Table
from flare.rules.keyed_1.clean import CleanTest, states_wanted
from flare.rules.keyed_1.mask import MaskStanding, MaskTest
from flare.rules.measured import measured_rate
from flare.rules.reasons import cannot_clear, remote_fault
from flare.rules.rule import Rule
from flare.rules.transcript import Transcript

_NAME = "keyed/1"

MAX_FAILED = 0.1
MIN_QUERIES = 300
MIN_UNITS = 8
MIN_SETTLED = 0.8
HIGHEST_CLEARED = 0.2
"""Much changed copies score from about here, whatever the controls do."""
_SAME_ANSWERS = 0.99
_NEARLY_SAME_ANSWERS = 0.95
VARIED_NATS = 0.5


@dataclass(frozen=True)
class Evidence:
    transcript: Transcript
    name: str
    deciding: Standing
    mask: MaskStanding | None

    @property
    def tables(self) -> tuple[Table, ...]:
        """The deciding test's comes first."""
        return (self.deciding.table, self.mask.table) if self.mask else (self.deciding.table,)

    @property
    def masks_support(self) -> bool:
        return bool(self.mask and self.mask.is_high and self.deciding.is_clearly_above)


def _decide(transcript: Transcript) -> Finding:
    evidence = weigh(transcript)
    verdict, reason = _verdict(evidence)
    mask, controls = evidence.mask, len(transcript.controls)
    return Finding(
        verdict=verdict,
        reason=reason,
        method=Method.KEYED,
        rule=_NAME,
        calibrated=controls >= MIN_CONTROLS,
        clean=evidence.deciding.score if mask else None,
        boundary=None if mask else evidence.deciding.score,
        mask=mask.score if mask else None,
        mask_agreements=mask.agreements if mask else (),
        play=transcript.play,
        controls=transcript.controls,
        remote=transcript.remote,
        errors=ErrorFigures(
            chance_under_key=chance(evidence),
            rank_among_controls=rank(evidence.deciding.score) if controls else None,
            measured_false_matches=measured_rate(_NAME, "frames" if mask else "vectors"),
        ),
    )


RULE = Rule(_NAME, Method.KEYED, _decide, (MaskTest(), CleanTest(), BoundaryTest()), states_wanted)


def weigh(transcript: Transcript) -> Evidence:
    if BoundaryTest.name in transcript.answers:
        return Evidence(transcript, "boundary", BoundaryTest().score(transcript), None)
    clean, mask = CleanTest().score(transcript), MaskTest().score(transcript)
    return Evidence(transcript, "clean", clean, mask)


def _verdict(evidence: Evidence) -> tuple[Verdict, str]:
    transcript, deciding, mask = evidence.transcript, evidence.deciding, evidence.mask
    # 1. There must be enough answers to say anything.
    if shortage := _too_few_answers(evidence):
        return Verdict.INCONCLUSIVE, shortage
    # 2. Without usable controls, only an agent that behaves as the owner's does is a match.
    if weakness := _uncalibrated(evidence):
        if sameness := same_answers(evidence):
            return Verdict.MATCH, sameness
        return Verdict.INCONCLUSIVE, weakness
    # 3. A match always rests on the clean or boundary score. Masks only support it.
    standing = _in_words(deciding)
    if deciding.is_far_above:
        return Verdict.MATCH, f"{standing} That is far above all of them."
    if mask and evidence.masks_support:
        return Verdict.MATCH, (
            f"{standing} That is clearly above all of them, and the suspect also "
            f"follows the owner's secret masks on {mask.score.value:.0%} of queries."
        )
    # 4. Some likeness, but not enough to accuse.
    if not deciding.is_strangers:
        return Verdict.INCONCLUSIVE, (
            f"{standing} That is above the range of strangers, which ends at "
            f"{deciding.score.stranger_limit:.0%}, but too little to accuse: a much changed copy "
            "and a similar training run can both score so. The training records would settle it."
        )
    if mask and not mask.is_strangers:
        return Verdict.INCONCLUSIVE, (
            f"{standing} That is a stranger's score, yet it follows the owner's secret masks on "
            f"{mask.score.value:.0%} of queries, where strangers reach "
            f"{mask.score.stranger_limit:.0%}. A distant copy does that, and so does an agent that "
            "began from the same initial weights. The training records would settle it."
        )
    # 5. No likeness. That clears a suspect only if the test could have seen one.
    if deciding.score.value > HIGHEST_CLEARED:
        return Verdict.INCONCLUSIVE, (
            f"{standing} That is within the range of strangers, but agents act so alike here that "
            "a changed copy would be too. The training records would settle it."
        )
    if transcript.settled < MIN_SETTLED:
        return Verdict.INCONCLUSIVE, (
            f"{standing} But the suspect answers so randomly that only {transcript.settled:.0%} of "
            "queries got a clear answer, which could hide a copy. Test its greedy form"
            + (", or raise its query budget." if transcript.remote else ".")
        )
    if doubt := cannot_clear(transcript):
        return Verdict.INCONCLUSIVE, f"{standing} {doubt}"
    masks = f", as is its mask score of {mask.score.value:.0%}" if mask else ""
    caveat = "" if mask else " In so small a task, a copy that was fine-tuned hard can pass too."
    return Verdict.NO_MATCH, (
        f"{standing} That is within the range of strangers{masks}, and the suspect can play."
        + caveat
    )


def _in_words(standing: Standing) -> str:
    controls = standing.score.controls
    return (
        f"{standing.meaning}; the highest of {len(controls)} independent agents reaches "
        f"{max(controls):.0%}."
    )


def _too_few_answers(evidence: Evidence) -> str | None:
    failed = sum(table.failed for table in evidence.tables)
    asked = failed + sum(map(len, evidence.tables))
    if any(table.failed > MAX_FAILED * (table.failed + len(table)) for table in evidence.tables):
        return (
            f"The suspect gave no valid action for {failed} of {asked} queries, and a failure is "
            f"no evidence either way.{remote_fault(evidence.transcript)} Verify again once it "
            "answers."
        )
    deciding = evidence.tables[0]
    if len(deciding) < MIN_QUERIES or len(np.unique(deciding.units)) < MIN_UNITS:
        return (
            f"The owner's policy gave only {len(deciding)} distinct {evidence.name} queries, too "
            "few to judge by: it hardly changes its action, or the game stands still. Check that "
            "it can play under this profile."
        )
    return None


def _uncalibrated(evidence: Evidence) -> str | None:
    transcript, score = evidence.transcript, evidence.deciding.score
    if (missing := MIN_CONTROLS - len(score.controls)) > 0:
        return (
            f"Too few controls to know what a stranger scores: {transcript.profile} has "
            f"{len(score.controls)} and needs {MIN_CONTROLS}, so {missing} more. "
            + how_to_add(transcript.profile, missing, Role.CONTROL)
        )
    if evidence.deciding.has_room:
        return None
    if scores.entropy(evidence.tables[0].owner) < VARIED_NATS:
        return (
            "The owner's policy nearly always plays one action, so its choices cannot tell a "
            "copy from a stranger. Check that it can play under this profile."
        )
    return (
        f"{_in_words(evidence.deciding)} That leaves no room above the controls: either all "
        "good agents act alike here, or the owner's policy is related to a control. An admin can "
        "record a control's lineage, which leaves it out."
    )


def same_answers(evidence: Evidence) -> str | None:
    def likeness(table: Table) -> NDArray[np.float64]:
        return np.asarray((np.vstack([table.suspect, table.controls]) == table.owner).mean(1))

    for table in evidence.tables:
        if len(table) < MIN_QUERIES or scores.entropy(table.owner) < VARIED_NATS:
            return None
    suspect, *controls = np.min([likeness(table) for table in evidence.tables], axis=0)
    # If a control comes near the same answers, they do not single anyone out.
    if suspect < _SAME_ANSWERS or max(controls, default=0) >= _NEARLY_SAME_ANSWERS:
        return None
    same = sum(int((table.owner == table.suspect).sum()) for table in evidence.tables)
    kinds = "clean and masked" if evidence.mask else "boundary"
    return (
        f"The suspect gave the same varied answers as the owner's policy on {same} of "
        f"{sum(map(len, evidence.tables))} {kinds} queries. That needs no controls."
    )


def chance(evidence: Evidence) -> float | None:
    if not (mask := evidence.mask):
        return None
    actions = evidence.transcript.actions
    found = scores.chance_under_key(mask.score.value, masks=len(mask.agreements), actions=actions)
    return float(f"{min(found * mask.renamings_tried, 1):.3g}")


def rank(score: Score) -> Rank:
    position = 1 + sum(control >= score.value for control in score.controls)
    return Rank(
        position=position,
        controls=len(score.controls),
        probability=round(position / (len(score.controls) + 1), 6),
        margin=round(score.value - max(score.controls), 6),
    )
