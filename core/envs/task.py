"""A task: what an agent sees and does, where states come from, and perhaps a simulator."""

from dataclasses import dataclass

from flare.core.envs.games import spaces_of
from flare.core.envs.states import Simulator, StateSource
from flare.formats.profile import Profile
from flare.policy import Spaces


@dataclass(frozen=True, repr=False)
class Task:
    profile: Profile
    """How it is stored with a policy and named in the evidence."""
    spaces: Spaces
    states: StateSource
    simulator: Simulator | None


def open_task(profile: Profile) -> Task:
    simulator = Simulator(profile)
    return Task(profile, spaces_of(profile), simulator, simulator)
