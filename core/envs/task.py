"""A task: what an agent sees and does, where states come from, and perhaps a simulator."""

from dataclasses import dataclass

from flare.core.envs.games import spaces_of
from flare.core.envs.states import Recorded, Simulator, StateSource
from flare.errors import ProfileError
from flare.formats.profile import Profile
from flare.policy import Observations, Spaces


@dataclass(frozen=True, repr=False)
class Task:
    profile: Profile
    """How it is stored with a policy and named in the evidence."""
    spaces: Spaces
    states: StateSource
    simulator: Simulator | None


def open_task(profile: Profile, observations: Observations | None = None) -> Task:
    """`observations` are those that the profile's recording names, if it has one."""
    if profile.recording:
        if observations is None:
            raise ProfileError(f"This needs a simulator, and {profile} has none.")
        return Task(profile, spaces_of(profile), Recorded(observations), None)
    simulator = Simulator(profile)
    return Task(profile, spaces_of(profile), simulator, simulator)
