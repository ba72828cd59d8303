"""A fingerprint set: an owner's secret key and masks. Needs no torch."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from flare.actions import Actions
from flare.core.seeds import stream
from flare.errors import FingerprintError
from flare.formats.profile import Profile
from flare.formats.results import Method, SetSummary
from flare.policy import Observations, Spaces
from flare.rules.packing import pack, reading, unpack

BOUND = 12
"""Grey levels: the whole number nearest below the paper's ε = 0.05."""
KEY_BYTES = 32
MIN_KEYED_MASKS = 36

Masks = NDArray[np.int8]
"""(masks, *shape), where `shape` broadcasts to an observation's."""


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["flare-notary/fingerprint-set/1", "flare-notary/fingerprint-set/2"] = (
        "flare-notary/fingerprint-set/2"
    )
    method: Method
    rule: str | None = None
    """Format 1 names none: it was made under version 1 of its method."""
    profile: Profile
    owner_digest: str
    generation: int = Field(ge=0)
    wanted_masks: int
    references: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class FingerprintSet:
    method: Method
    rule: str
    """The one that it was made under."""
    profile: Profile
    owner_digest: str
    key: bytes
    generation: int
    """One key gives any number of unrelated sets. This counts them from 0."""
    masks: Masks
    targets: Actions
    """The action that each mask drives the owner to. The published method has none."""
    wanted_masks: int
    references: tuple[str, ...]

    def summary(self) -> SetSummary:
        note = None
        if not self.wanted_masks:
            note = "Vector observations take no masks. Secret states are asked instead."
        elif len(self.masks) < self.wanted_masks:
            note = f"Only {len(self.masks)} of {self.wanted_masks} masks passed the filters."
        return SetSummary(
            method=self.method,
            profile=self.profile,
            masks=len(self.masks),
            wanted_masks=self.wanted_masks,
            bound=int(np.abs(self.masks.astype(np.int16)).max(initial=0)),
            references=self.references,
            note=note,
        )

    def to_bytes(self) -> bytes:
        header = _Header.model_validate(self, from_attributes=True)
        key = np.frombuffer(self.key, dtype=np.uint8)
        return pack(header, {"key": key, "masks": self.masks, "targets": self.targets})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with reading("a fingerprint set"):
            header, arrays = unpack(data, _Header)
            key, masks, targets = arrays["key"].tobytes(), arrays["masks"], arrays["targets"]
            expected = (len(masks) if header.method is Method.KEYED else 0,)
        has_types = masks.dtype == np.int8 and targets.dtype == np.int64
        if not has_types or len(key) != KEY_BYTES or targets.shape != expected:
            raise FingerprintError("The fingerprint set's key, masks and targets do not fit.")
        fields = {name: value for name, value in header if name != "format"}
        fields["rule"] = header.rule or f"{header.method}/1"
        return cls(key=key, masks=masks, targets=targets, **fields)


def secret_stream(key: bytes, generation: int, purpose: str) -> np.random.Generator:
    return stream(key, f"set {generation}/{purpose}")


def secret_targets(key: bytes, generation: int, actions: int) -> Actions:
    """Every action equally often, so a player that ignores masks scores 1/actions."""
    count = -(-MIN_KEYED_MASKS // actions) * actions
    # A revealed kit is held to these, perhaps years later. Only NumPy's legacy shuffle is frozen.
    shuffler = np.random.RandomState(secret_stream(key, generation, "targets").bit_generator)
    return shuffler.permutation(count) % actions


def keyed_mask_shape(profile: Profile, spaces: Spaces) -> tuple[int, ...]:
    """One mask for a whole Atari stack: a thief cannot average it away."""
    return (1, *spaces.shape[1:]) if profile.atari else spaces.shape


def add_masks(frames: Observations, masks: Masks) -> Observations:
    """Whole grey levels from 0 to 255, as any real frame has."""
    masked: Observations = np.add(frames, masks, dtype=np.int16).clip(0, 255).astype(np.uint8)
    return masked
