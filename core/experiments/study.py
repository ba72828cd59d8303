"""What every experiment works with: a game, a scale, a seed, and its finished pieces."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from flare.core.experiments.store import Store
from flare.core.policies.graph import Graph
from flare.core.policies.loading import fitted_network, read_policy
from flare.core.policies.native import write_native
from flare.core.policies.network import Network
from flare.formats.profile import Profile
from flare.formats.studies import Scale, Size
from flare.progress import Progress

Row = dict[str, Any]
"""One line of a result: JSON values, by column."""

_PIECES_AT_HALF = 25


@dataclass
class Workspace:
    """A piece's `inputs` must name all that it depends on, besides the game and the seed."""

    profile: Profile
    seed: int
    store: Store | None
    """Without one, pieces are kept in memory, and nothing can resume."""
    device: torch.device
    progress: Progress
    _pieces: int = field(default=0, init=False)
    _unsaved: dict[str, bytes] = field(default_factory=dict, init=False)

    def stage(self, name: str) -> Progress:
        """Nobody counts the pieces in advance, so the share only nears 1."""
        self._pieces += 1
        pieces = self._pieces

        def report(share: float, _inner: str) -> None:
            self.progress((pieces + share) / (pieces + share + _PIECES_AT_HALF), name)

        report(0, name)
        return report

    def remember(self, inputs: tuple[object, ...], make: Callable[[], bytes]) -> bytes:
        if self.store:
            return self.store.remember((self.profile, self.seed, *inputs), make)
        if repr(inputs) not in self._unsaved:
            self._unsaved[repr(inputs)] = make()
        return self._unsaved[repr(inputs)]

    def figures(self, inputs: tuple[object, ...], make: Callable[[], Row]) -> Row:
        row: Row = json.loads(self.remember(inputs, lambda: json.dumps(make()).encode()))
        return row

    def network(self, inputs: tuple[object, ...], make: Callable[[], Graph]) -> Network:
        data = self.remember(inputs, lambda: write_native(make()))
        name = "A saved piece of this run"
        graph = read_policy(data, name=name)
        return fitted_network(graph, self.profile, name=name, device=self.device)

    def checkpoint(self, inputs: tuple[object, ...]) -> Path:
        if not self.store:
            raise ValueError("Long training needs a folder for its checkpoints.")
        return self.store.path_of((self.profile, self.seed, *inputs)).with_suffix(".checkpoint")


@dataclass
class Study(Workspace):
    size: Size
    scale: Scale
