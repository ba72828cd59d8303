"""The queries that verifications of one set draw from, with the answers known in advance.

The verifier makes the bank, so an accuser never picks a state. Needs no torch.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from flare.core.fingerprint.sets import Masks, add_masks
from flare.policy import NO_ANSWER, Actions, Observations, Policy
from flare.rules.packing import pack, reading, unpack
from flare.rules.scores import Units

Rows = NDArray[np.intp]

_BATCH = 128


class Kind(IntEnum):
    CLEAN = 0
    MASKED = 1
    BOUNDARY = 2


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["flare-notary/bank/1"] = "flare-notary/bank/1"


@dataclass(frozen=True, eq=False, repr=False)
class Bank:
    """One row a query. The published method plays live, so its bank is empty."""

    states: Observations
    """Without masks: a masked query is `states[row]` plus mask number `units[row]`."""
    kinds: NDArray[np.uint8]
    units: Units
    answers: dict[str, Actions]
    """To every row, by the digest of the agent's weights."""

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, np.uint8), np.zeros(0, np.uint8), np.zeros(0, np.int64), {})

    def rows(self, kind: Kind) -> Rows:
        return np.flatnonzero(self.kinds == kind)

    def ask(self, policy: Policy, rows: Rows, masks: Masks) -> Actions:
        """The policy's answers, asked in the order of `rows`."""
        answers = np.full(len(rows), NO_ANSWER, dtype=np.int64)
        for place, queries in self._batches(rows, masks):
            answers[place] = policy.act(queries)
        return answers

    def to_bytes(self) -> bytes:
        arrays = {"states": self.states, "kinds": self.kinds, "units": self.units}
        answers = {f"answers/{digest}": known for digest, known in self.answers.items()}
        return zlib.compress(pack(_Header(), arrays | answers), level=1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with reading("a bank of queries"):
            arrays = unpack(zlib.decompress(data), _Header)[1]
            states, kinds, units = (arrays.pop(name) for name in ("states", "kinds", "units"))
        answers = {name.removeprefix("answers/"): known for name, known in arrays.items()}
        return cls(states, kinds, units, answers)

    def _batches(self, rows: Rows, masks: Masks) -> Iterator[tuple[slice, Observations]]:
        for start in range(0, len(rows), _BATCH):
            place = slice(start, start + _BATCH)
            chosen = rows[place]
            queries, masked = self.states[chosen], self.kinds[chosen] == Kind.MASKED
            if masked.any():
                queries[masked] = add_masks(queries[masked], masks[self.units[chosen[masked]]])
            yield place, queries
