"""The agents, copies and bots of one game. Each is loaded when needed and then let go."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from flare.actions import Actions
from flare.core.attacks.catalog import apply_attacks, check_attacks, split_attacks
from flare.core.attacks.steps import steps_in
from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import spaces_of
from flare.core.experiments.evaluation.manifest import AgentEntry, GameEntry
from flare.core.experiments.evaluation.outcomes import Relation
from flare.core.experiments.store import Store
from flare.core.fingerprint.suspects import Suspect
from flare.core.policies.loading import load_network, load_policy
from flare.core.policies.native import write_native
from flare.core.policies.network import Network
from flare.core.pool.agents import chosen_pool
from flare.core.pool.roster import shipped_members
from flare.core.seeds import stream
from flare.errors import FlareError
from flare.formats.reading import Choices, Reading
from flare.formats.side_files import read_with_companions
from flare.policy import Observations, Policy, RandomPolicy


@dataclass(frozen=True)
class ListedSuspect:
    name: str
    relation: Relation
    kind: str
    identity: tuple[object, ...]
    """Equal only for suspects that act alike."""
    load: Callable[[], Suspect]
    digest: str | None = None


@dataclass(frozen=True)
class _Constant:
    action: int

    def act(self, observations: Observations) -> Actions:
        return np.full(len(observations), self.action)


def _black_box(make: Callable[[], Policy]) -> Suspect:
    return Suspect(make())


class Cast:
    """Making one checks every file and attack, so that bad input stops a run before it starts."""

    def __init__(
        self,
        game: GameEntry,
        folders: Sequence[Path],
        store: Store,
        seed: int,
        device: torch.device,
    ) -> None:
        self.game, self.profile = game, resolve_profile(game.env, game.profile)
        self._folders, self._store, self._seed, self._device = folders, store, seed, device
        self.readings: dict[str, Reading] = {}
        for copy in game.copies:
            check_attacks(steps_in(copy), self.profile)
        self.pool = chosen_pool(
            self.profile,
            device,
            references={file: self.load(file) for file in game.references},
            controls={file: self.load(file) for file in game.controls},
        )
        self._digests = {agent.label: self.load(agent.file).graph.digest for agent in game.agents}

    def load(self, file: str, choices: Choices | None = None) -> Network:
        data, profile, device = self._read(file), self.profile, self._device
        if file not in self.readings:
            loaded = load_policy(data, profile, name=file, device=device)
            self.readings[file] = loaded.unambiguous().reading
        choices = self.readings[file].choices if choices is None else choices
        return load_network(data, profile, name=file, device=device, choices=choices)

    def suspect(self, file: str) -> Suspect:
        network = self.load(file)
        return Suspect(network, network, self.readings[file], partial(self.load, file))

    def identity(self, agent: AgentEntry) -> tuple[object, ...]:
        return (hashlib.sha256(self._read(agent.file)).hexdigest(),)

    def suspects_of(self, owner: AgentEntry) -> Iterator[ListedSuspect]:
        """Every other listed agent, then the owner's own copies, then the bots."""
        game = self.game
        for agent in game.agents:
            if agent is owner:
                continue
            theirs, ours = ([a.label, *game.ancestors(a)] for a in (agent, owner))
            relation, kind = Relation.INDEPENDENT, "independent"
            if theirs[-1] == ours[-1]:
                relation, kind = Relation.COPY, agent.kind if owner.label in theirs else "relative"
            load = partial(self.suspect, agent.file)
            digest = self._digests[agent.label]
            yield ListedSuspect(agent.label, relation, kind, self.identity(agent), load, digest)
        for copy in game.copies if owner.copied else ():
            identity, make = (
                (*self.identity(owner), steps_in(copy)),
                partial(self._copy, owner, copy),
            )
            yield ListedSuspect(f"{owner.label} + {copy}", Relation.COPY, copy, identity, make)
        if game.bots:
            yield from self._bots()

    def _bots(self) -> Iterator[ListedSuspect]:
        actions, model = spaces_of(self.profile).actions, self.game.agents[0]
        bots: dict[str, Callable[[], Policy]] = {
            f"constant {action}": partial(_Constant, action) for action in range(actions.size)
        }
        bots["random"] = lambda: RandomPolicy(actions, stream(self._seed, "random bot"))
        bots["untrained"] = partial(self._untrained, model)
        for name, make in bots.items():
            identity = (name, *self.identity(model))
            yield ListedSuspect(name, Relation.BOT, "bots", identity, partial(_black_box, make))

    def _copy(self, owner: AgentEntry, copy: str) -> Suspect:
        weight_steps, wrappers = split_attacks(steps_in(copy))
        attack = partial(apply_attacks, profile=self.profile, seed=self._seed)
        network = parent = self.load(owner.file)
        if weight_steps:
            data = self._store.remember(
                ("weights", self.profile, self._seed, self.identity(owner), weight_steps),
                lambda: write_native(attack(weight_steps, parent).network.graph),
            )
            network = load_network(data, self.profile, name=copy, device=self._device)
        return Suspect(attack(wrappers, network).policy, network)

    def _untrained(self, model: AgentEntry) -> Policy:
        graph, rng = self.load(model.file).graph, stream(self._seed, "untrained bot")
        tensors = dict(graph.tensors)
        for layer in graph.layers:
            weights = tensors[layer.inputs[1]]
            spread = (2 * len(weights) / weights.size) ** 0.5
            tensors[layer.inputs[1]] = rng.normal(0, spread, weights.shape).astype(np.float32)
            tensors |= {name: np.zeros_like(tensors[name]) for name in layer.inputs[2:] if name}
        return Network(replace(graph, tensors=tensors), self._device)

    def _read(self, file: str) -> bytes:
        for member in shipped_members(self.profile):
            if file == f"shipped:{member.name}":
                return member.read()
        for folder in self._folders:
            if (folder / file).is_file():
                return read_with_companions(folder / file)
        raise FlareError(
            f"The manifest names {file}, which is neither a shipped agent of {self.profile} nor a "
            f"file in {' or '.join(map(str, self._folders))}. Add its folder with --agents."
        )
