"""The files of one game's agents, each read once, and the tasks that they are judged in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from flare.core.attacks.catalog import check_attacks
from flare.core.attacks.deployment import as_deployed
from flare.core.attacks.steps import steps_in
from flare.core.device import pick_device
from flare.core.envs import recordings
from flare.core.envs.catalog import resolve_profile
from flare.core.envs.games import Games, spaces_of
from flare.core.envs.task import Task, open_task
from flare.core.experiments.evaluation.manifest import AgentEntry, GameEntry, with_families
from flare.core.experiments.measurements import LazySuspect, file_suspect
from flare.core.experiments.store import Store
from flare.core.experiments.study import Workspace
from flare.core.policies.loading import load_network, load_policy, recorded_profile
from flare.core.policies.network import Network
from flare.core.pool.agents import Pool, chosen_pool
from flare.core.pool.roster import shipped_members
from flare.core.seeds import stream
from flare.errors import FlareError
from flare.evidence.encoding import sha256_hex
from flare.formats.profile import Profile
from flare.formats.reading import Reading
from flare.formats.side_files import read_with_companions
from flare.modes import Mode
from flare.policy import Observations, Policy, Spaces
from flare.progress import silent

_RECORDED_GAMES, _RECORDED_STEPS = 8, 500


@dataclass(frozen=True, repr=False)
class AgentFile:
    network: Network
    reading: Reading
    suspect: LazySuspect


class Population:
    """Making one finds every file and checks every attack. `read_all` checks the files."""

    def __init__(self, game: GameEntry, folders: Sequence[Path], store: Store, seed: int) -> None:
        self.game = game = with_families(game, folders)
        self._folders, self._store, self._seed, self._device = folders, store, seed, pick_device()
        self._files: dict[tuple[str, Spaces, bool], AgentFile] = {}
        self._recorded: dict[str, Task] = {}
        self.simulated = resolve_profile(game.env, game.profile) if game.env else None
        self._shipped = shipped_members(self.simulated) if self.simulated else []
        recorded = filter(None, (game.observations, *(a.observations for a in game.agents)))
        for file in (*(a.file for a in game.agents), *game.controls, *game.references, *recorded):
            if not any(file == f"shipped:{member.name}" for member in self._shipped):
                self._find(file)
        self.profile = self.simulated or self.tasks_of(game.owners[0])[0].profile
        """The one in which copies are made."""
        self.name = game.name or str(self.profile)
        for copy in game.copies:
            check_attacks(steps_in(copy), self.profile)
        self.workspace = Workspace(self.profile, seed, store, self._device, silent)

    def read_all(self) -> None:
        for owner in self.game.owners:
            for task in self.tasks_of(owner, recording=False):
                for agent in self.game.agents:
                    self.load(agent.file, task.profile)
            for copy in self.game.copies if owner.copied else ():
                graph = self.load(owner.file, self.profile).network.graph
                check_attacks(steps_in(copy), self.profile, graph)
        self.pool(self.profile)

    def load(self, file: str, profile: Profile) -> AgentFile:
        """Without a simulator a file may be read otherwise, but alike for every recording."""
        key = (file, spaces_of(profile), profile.recording is None)
        if key not in self._files:
            data, device = self._read(file), self._device

            def infer() -> bytes:
                reading = load_policy(data, profile, name=file, device=device).reading
                return reading.model_dump_json().encode()

            inputs = ("reading", sha256_hex(data), key[1] if profile.recording else profile)
            reading = Reading.model_validate_json(self._store.remember(inputs, infer))
            network = load_network(data, profile, name=file, device=device, choices=reading.choices)
            served = as_deployed(network, profile, mode=Mode.MEAN, seed=self._seed)
            held = replace(file_suspect(network, reading, data, profile), policy=served)
            suspect = LazySuspect.of(network, held)
            self._files[key] = AgentFile(network, reading, suspect)
        return self._files[key]

    def pool(self, profile: Profile) -> Pool:
        """A game's controls serve its simulator. Only if it has none do they serve recordings."""
        if self.simulated and profile.recording:
            return Pool(profile, ())
        references, controls = (
            {file: self.load(file, profile).network for file in files}
            for files in (self.game.references, self.game.controls)
        )
        return chosen_pool(profile, self._device, references=references, controls=controls)

    def tasks_of(self, owner: AgentEntry, *, recording: bool = True) -> list[Task]:
        """The simulator and the owner's observations. Without `recording`, none are made."""
        tasks = [open_task(self.simulated)] if self.simulated else []
        file = owner.observations or self.game.observations
        if not file and not (self.game.record and recording):
            return tasks
        if owner.label not in self._recorded:
            data = self._find(file).read_bytes() if file else self.own_states(owner)
            seen = recordings.read_observations(data, name=file or f"The play of {owner.label}")
            actions = tasks[0].spaces.actions.kind if tasks else self.game.actions
            profile = recorded_profile(
                self._read(owner.file), seen, name=owner.file, actions=actions
            )
            self._recorded[owner.label] = open_task(profile, seen)
        return [*tasks, self._recorded[owner.label]]

    def own_states(self, owner: AgentEntry) -> bytes:
        """From its undisturbed play in the simulator, as a `.npy` file."""
        file = self.load(owner.file, self.profile)
        record = partial(_record, file.network, self.profile, self._seed)
        return self.workspace.remember(
            ("recording", file.suspect.identity), lambda: recordings.to_bytes(record())
        )

    def _read(self, file: str) -> bytes:
        for member in self._shipped:
            if file == f"shipped:{member.name}":
                return member.read()
        return read_with_companions(self._find(file))

    def _find(self, file: str) -> Path:
        for folder in self._folders:
            if (folder / file).is_file():
                return folder / file
        raise FlareError(
            f"The manifest names {file}, which is neither a shipped agent of that game nor a "
            f"file in {' or '.join(map(str, self._folders))}. Add its folder with --agents."
        )


def _record(policy: Policy, profile: Profile, seed: int) -> Observations:
    states = []
    with Games(profile, _RECORDED_GAMES, stream(seed, "recording")) as games:
        for _ in range(_RECORDED_STEPS):
            states.append(games.observations.copy())
            games.restart(np.flatnonzero(games.step(policy.act(games.observations)).over))
    return np.stack(states, axis=1).reshape(-1, *games.spaces.shape)
