"""The decision for images. Its two tests, and their bars, are those of `keyed/1`."""

from flare.formats.pool import MIN_CONTROLS, Role, how_to_add
from flare.formats.results import Verdict, WeightsStanding
from flare.rules import scores
from flare.rules.keyed_1 import decision as keyed_1
from flare.rules.keyed_2 import assessment
from flare.rules.keyed_2.assessment import Assessment
from flare.rules.transcript import Transcript


def assess_frames(transcript: Transcript, weights: WeightsStanding | None) -> Assessment:
    evidence = keyed_1.weigh(transcript)
    clean, mask = evidence.deciding, evidence.mask
    if mask is None:
        raise ValueError("A transcript of images has answers to masked queries.")
    controls = clean.score.controls
    top = max(controls, default=0)
    highest = f"; the closest independent agent reaches {top:.0%}"
    return Assessment(
        *_verdict(evidence, weights is WeightsStanding.UNRELATED),
        f"{clean.meaning}{highest * bool(controls)}. It follows the owner's secret masks on "
        f"{mask.score.value:.0%} of queries, where the limit for an independent agent is "
        f"{mask.score.stranger_limit:.0%}.",
        {"clean": clean.score, "mask": mask.score},
        mask.agreements,
        keyed_1.chance(evidence),
    )


def _verdict(evidence: keyed_1.Evidence, weights_unrelated: bool) -> tuple[Verdict, str]:
    transcript, clean, tables = evidence.transcript, evidence.deciding, evidence.tables
    # 1. There must be enough answers to say anything.
    if any(table.failed > keyed_1.MAX_FAILED * (table.failed + len(table)) for table in tables):
        failed = sum(table.failed for table in tables)
        asked = failed + sum(map(len, tables))
        return Verdict.INCONCLUSIVE, assessment.too_many_failures(
            transcript, f"{failed:,} of {asked:,} queries"
        )
    if len(clean.table) < keyed_1.MIN_QUERIES or len(set(clean.table.units)) < keyed_1.MIN_UNITS:
        return Verdict.INCONCLUSIVE, (
            f"The owner's policy met only {len(clean.table)} different situations, too few to "
            "judge by. Check that it can play, or record more observations."
        )
    # 2. A match rests on the clean score. Masks only support it.
    missing = MIN_CONTROLS - len(clean.score.controls)
    is_calibrated = missing <= 0 and clean.has_room
    if is_calibrated and (clean.is_far_above or evidence.masks_support):
        return Verdict.MATCH, (
            "Where several moves are equally good, the suspect picks the owner's far more often "
            "than any independent agent does."
        )
    if not is_calibrated and keyed_1.same_answers(evidence):
        return Verdict.MATCH, (
            "The suspect makes the same varied choices as the owner's policy, in ordinary "
            "situations and in secretly altered ones."
        )
    # 3. Without controls, only unrelated weights make a low score mean anything.
    if not clean.has_room:
        if scores.entropy(clean.table.owner) < keyed_1.VARIED_NATS:
            return Verdict.INCONCLUSIVE, assessment.OWNER_HARDLY_VARIES
        return Verdict.INCONCLUSIVE, (
            "An independent agent acts so much like the owner's policy that a copy could not "
            "stand out. If the two are related, an admin can record that, which leaves it out."
        )
    is_low = clean.is_strangers and clean.score.value <= keyed_1.HIGHEST_CLEARED
    if missing > 0 and not (weights_unrelated and is_low):
        return Verdict.INCONCLUSIVE, (
            "There are too few independent agents for this task to know how much two of them "
            f"look alike: it has {len(clean.score.controls)} and needs {MIN_CONTROLS}. "
            + how_to_add(transcript.profile, missing, Role.CONTROL)
        )
    if not (is_low and evidence.mask and evidence.mask.is_strangers):
        return Verdict.INCONCLUSIVE, assessment.RELATED
    if transcript.settled < keyed_1.MIN_SETTLED:
        return Verdict.INCONCLUSIVE, assessment.TOO_RANDOM
    return Verdict.NO_MATCH, assessment.UNRELATED
