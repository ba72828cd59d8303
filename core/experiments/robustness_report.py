"""An owner's robustness report. Needs no torch."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from flare.core.attacks.steps import MAX_USEFUL_IMPACT
from flare.formats.results import Verdict


class AttackOutcome(BaseModel):
    attack: str = Field(examples=["prune:0.3"])
    mean_return: float
    impact: float | None = Field(description="The share of the achievable return that it lost.")
    verdict: Verdict
    score: float | None = Field(description="The clean score, or for vectors the boundary score.")
    mask_score: float | None


def conclusion(outcomes: Sequence[AttackOutcome]) -> str:
    usable = [o for o in outcomes if o.impact is None or o.impact < MAX_USEFUL_IMPACT]
    names = {v: ", ".join(o.attack for o in usable if o.verdict is v) for v in Verdict}
    caught = sum(outcome.verdict is Verdict.MATCH for outcome in usable)
    text = (
        f"Of {len(outcomes)} attacks, {len(usable)} cost the thief under "
        f"{MAX_USEFUL_IMPACT:.0%} of the achievable return, and {caught} of those gave a match."
    )
    if names[Verdict.NO_MATCH]:
        text += f" These would be cleared: {names[Verdict.NO_MATCH]}."
    if names[Verdict.INCONCLUSIVE]:
        text += f" These would be inconclusive: {names[Verdict.INCONCLUSIVE]}."
    return text
