"""A suspect as `verify` meets it: a file, an endpoint, or any other policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from flare.core.envs.play_check import PlayRecord, check_play
from flare.core.policies.network import Network
from flare.core.policies.remote.agent import RemoteAgent
from flare.errors import RemoteError
from flare.formats.profile import Profile
from flare.formats.reading import Choices, Reading
from flare.formats.results import PlayCheck, RemoteUse
from flare.policy import Policy
from flare.progress import Progress


@dataclass(frozen=True, repr=False)
class Suspect:
    policy: Policy
    """As it is deployed, with whatever stands around its weights."""
    network: Network | None = None
    """Its weights, where they are known."""
    reading: Reading = field(default_factory=Reading)
    read_as: Callable[[Choices], Policy] | None = None
    """The same file under another reading."""
    query_budget: int | None = None
    played: PlayRecord | None = None
    """Saves playing a suspect again that meets many claims."""

    @classmethod
    def of(cls, network: Network) -> Self:
        return cls(network, network)

    @property
    def digest(self) -> str | None:
        return self.network.graph.digest if self.network else None

    def record(self, profile: Profile, seed: int, episodes: int) -> PlayRecord:
        return self.played or PlayRecord(self.policy, profile, seed, episodes)

    def check_play(
        self, profile: Profile, seed: int, episodes: int, progress: Progress
    ) -> PlayCheck | None:
        return self.record(profile, seed, episodes).check(progress)

    def remote_use(self) -> RemoteUse | None:
        return None


class RemoteSuspect(Suspect):
    """It answers over a network, within its budgets."""

    policy: RemoteAgent

    def __init__(self, agent: RemoteAgent) -> None:
        super().__init__(agent, query_budget=agent.endpoint.query_budget)

    def check_play(
        self, profile: Profile, seed: int, episodes: int, progress: Progress
    ) -> PlayCheck | None:
        """A check that breaks off counts as none: half a game is no score."""
        try:
            player = self.policy.player
            return check_play(player, profile, seed=seed, episodes=episodes, progress=progress)
        except RemoteError as error:
            self.policy.journal.note_fault(str(error))
            return None

    def remote_use(self) -> RemoteUse:
        journal = self.policy.journal
        return RemoteUse(
            test_observations=journal.sent("tests"),
            play_observations=journal.sent("play"),
            fault=journal.fault,
        )
