"""All that a verdict is computed from.

It holds no mask and no state, but it does hold the masks' targets: keep it from the parties.
"""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from flare.formats.profile import Profile
from flare.formats.results import PlayCheck, RemoteUse
from flare.rules.packing import reading

_FORMAT_1_TESTS = {"clean": "clean", "masked": "mask", "boundary": "boundary"}


class Answers(BaseModel):
    """Who answered what, on the queries of one test."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    units: tuple[int, ...]
    """The game, mask or probe of each query. A probe's queries come in a row."""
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

    format: Literal["flare-notary/transcript/2"] = "flare-notary/transcript/2"
    rule: str
    profile: Profile
    actions: int
    wanted_masks: int = 0
    targets: tuple[int, ...] = ()
    controls: tuple[str, ...] = ()
    answers: dict[str, Answers] = {}
    """By the name of the test."""
    settled: float = 1.0
    """The share of queries with one clear answer. A suspect that varies is asked repeatedly."""
    play: PlayCheck | None = None
    masked_return: float | None = None
    remote: RemoteUse | None = None
    doubt: str | None = None
    """Why the owner's file or the suspect's may have been misread."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, data: Any) -> Any:
        """Format 1 names a method, whose rule was version 1, and has a field for each test."""
        if not isinstance(data, dict) or data.get("format") != "flare-notary/transcript/1":
            return data
        kept = {k: v for k, v in data.items() if k not in ("format", "method", *_FORMAT_1_TESTS)}
        answers = {name: data[key] for key, name in _FORMAT_1_TESTS.items() if data.get(key)}
        return kept | {"rule": f"{data['method']}/1", "answers": answers}

    def __repr__(self) -> str:
        return f"Transcript({self.rule}, {self.profile})"

    __str__ = __repr__

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with reading("a transcript"):
            return cls.model_validate_json(data)
