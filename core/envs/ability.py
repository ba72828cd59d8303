"""Whether an agent can play: one that is fed wrongly loses, and then agrees with nothing."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from core.envs.games import spaces_of
from core.envs.profile import Profile
from core.envs.rollout import play
from core.policies.policy import Policy, RandomPolicy
from core.progress import Progress, silent
from core.seeds import stream

EPISODES = 5
MAX_STEPS = 5_000
"""An agent that loops without scoring would otherwise run to the emulator's limit."""

_RANDOM_EPISODES = 10
_SPREADS = 2.0


class PlayCheck(BaseModel):
    """An agent can play when its mean return is above `needed_return`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    mean_return: float
    random_return: float
    needed_return: float
    """A random player's mean, plus twice the standard deviation of its episodes."""
    episodes: int
    can_play: bool


def check_play(
    policy: Policy,
    profile: Profile,
    *,
    seed: int,
    episodes: int = EPISODES,
    progress: Progress = silent,
) -> PlayCheck:
    rng = stream(seed, "play check")
    played = play(
        policy, profile, episodes=episodes, rng=rng, max_steps=MAX_STEPS, progress=progress
    )
    mean, random = float(played.returns.mean()), _random_returns(profile)
    needed = float(random.mean() + _SPREADS * random.std(ddof=1))
    return PlayCheck(
        mean_return=mean,
        random_return=float(random.mean()),
        needed_return=needed,
        episodes=episodes,
        can_play=mean > needed,
    )


@cache
def _random_returns(profile: Profile) -> NDArray[np.float64]:
    """The seed is fixed, so that every agent of a profile meets the same bar."""
    player = RandomPolicy(spaces_of(profile).actions, stream(0, "random player"))
    rng = stream(0, "random player's games")
    return play(player, profile, episodes=_RANDOM_EPISODES, rng=rng, max_steps=MAX_STEPS).returns
