"""The machine's results, in words for a judge who knows nothing of reinforcement learning."""

from dataclasses import dataclass

from flare.app.cases.tables import Direction
from flare.formats.results import Finding, Method, Verdict

_LABELS = {
    "awaiting_judge": "Awaiting a judge",
    "upheld": "Claim upheld",
    "dismissed": "Claim dismissed",
    "counter_claim_upheld": "Counter-claim upheld",
    "opened": "Claim",
    "answered": "Answer",
    "counter_claimed": "Counter-claim",
    "dated": "Accepted date",
    "appealed": "Appeal",
    "fingerprint": "Fingerprinting",
    "pool_add": "Pool admission",
    "pool_train": "Pool training",
}
_SIDES = {
    Direction.SUSPECT: ("the suspect", "the accuser’s policy"),
    Direction.OFFERED: ("the agent that the accused offered", "the accuser’s policy"),
    Direction.ACCUSED_POLICY: ("the accused’s registered policy", "the accuser’s policy"),
    Direction.ACCUSER_POLICY: ("the accuser’s policy", "the accused’s registered policy"),
}


@dataclass(frozen=True)
class Meaning:
    sentence: str
    proves: str
    does_not_prove: str


def label(value: str) -> str:
    return _LABELS.get(value, value.replace("_", " ").capitalize())


def sides(direction: Direction) -> tuple[str, str]:
    """The agent that was tested, and the policy whose fingerprints were used."""
    return _SIDES[direction]


def tested(direction: Direction) -> str:
    suspect, owner = _SIDES[direction]
    return f"{suspect.capitalize()}, against {owner}"


def meaning(finding: Finding, direction: Direction) -> Meaning:
    suspect, owner = _SIDES[direction]
    if finding.verdict is Verdict.INCONCLUSIVE:
        return Meaning(
            f"The tests cannot tell whether {suspect} is a copy of {owner}.",
            "Nothing, for either side. The reason below says what is missing.",
            "That it is a copy, or that it is not. This is no weak accusation.",
        )
    if finding.verdict is Verdict.NO_MATCH:
        return Meaning(
            f"{suspect.capitalize()} shows no sign of being a copy of {owner}.",
            "The agent that was tested can play, and showed no more likeness than one that was "
            "trained independently.",
            "That nothing was taken. A new agent taught to imitate the policy, or a copy that was "
            "heavily retrained, might pass. It says nothing of any other agent.",
        )
    if finding.method is Method.FLARE:
        return Meaning(
            f"An uncalibrated test suggests that {suspect} is related to {owner}.",
            "The two agents react alike to most of the secret masks.",
            "That they are related. This method also accuses agents that were trained "
            "independently, and it cannot show who copied whom.",
        )
    return Meaning(
        f"{suspect.capitalize()} is related to {owner}: they act too alike to have been trained "
        "apart.",
        "The two agents share an origin: one comes from the other, or both from a third.",
        "Who copied whom, whether it was allowed, or that the agent tested is the accused’s. Two "
        "people who ran the same code with the same seed are related too.",
    )
