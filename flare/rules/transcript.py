"""All that a verdict is computed from. Needs no torch.

It holds no mask and no state, but it does hold the masks' targets: keep it from the parties.
"""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from flare.formats.profile import Profile
from flare.formats.results import Method, PlayCheck, RemoteUse
from flare.rules.packing import reading

SIDE_STEPS = (0.04, 0.012, 0.004)
"""How far a probe's queries lie from the boundary, as shares of the line that crosses it."""
PROBE_QUERIES = 2 * len(SIDE_STEPS)


class Answers(BaseModel):
    """Who answered what, on the queries of one test."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    units: tuple[int, ...]
    """The game, mask or probe of each query. A probe's come in a row: both sides of each step."""
    owner: tuple[int, ...]
    suspect: tuple[int, ...]
    controls: tuple[tuple[int, ...], ...] = ()

    @model_validator(mode="after")
    def _has_equal_lengths(self) -> Self:
        if any(len(row) != len(self.units) for row in (self.owner, self.suspect, *self.controls)):
            raise ValueError("Every agent must have an entry for every query.")
        return self


class Transcript(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal["flare-notary/transcript/1"] = "flare-notary/transcript/1"
    method: Method
    profile: Profile
    actions: int
    wanted_masks: int = 0
    targets: tuple[int, ...] = ()
    controls: tuple[str, ...] = ()
    clean: Answers | None = None
    masked: Answers | None = None
    boundary: Answers | None = None
    settled: float = 1.0
    """The share of queries with one clear answer. A suspect that varies is asked repeatedly."""
    play: PlayCheck | None = None
    masked_return: float | None = None
    remote: RemoteUse | None = None

    def __repr__(self) -> str:
        return f"Transcript({self.method}, {self.profile})"

    __str__ = __repr__

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with reading("a transcript"):
            return cls.model_validate_json(data)
