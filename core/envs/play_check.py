"""Whether an agent can play: one that is fed wrongly loses, and then agrees with nothing."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from flare.core.envs.games import spaces_of
from flare.core.envs.rollout import Episodes, play
from flare.core.seeds import stream
from flare.formats.profile import Profile
from flare.formats.results import PlayCheck
from flare.policy import Policy, RandomPolicy
from flare.progress import Progress, silent

EPISODES = 5
MAX_STEPS = 5_000
"""An agent that loops without scoring would otherwise run to the emulator's limit."""

_RANDOM_EPISODES = 10
_SPREADS = 2.0


@dataclass
class PlayRecord:
    """An agent's undisturbed episodes, played when first needed and only once."""

    policy: Policy
    profile: Profile
    seed: int
    count: int = EPISODES
    played: Episodes | None = None
    max_steps: int = MAX_STEPS

    def starts(self) -> np.random.Generator:
        """Games opened with this begin as the recorded ones did."""
        return stream(self.seed, "play check")

    def episodes(self, progress: Progress = silent) -> Episodes:
        if self.played is None:
            self.played = play(
                self.policy,
                self.profile,
                episodes=self.count,
                rng=self.starts(),
                max_steps=self.max_steps,
                progress=progress,
            )
        return self.played

    def check(self, progress: Progress = silent) -> PlayCheck:
        mean, random = (
            float(self.episodes(progress).returns.mean()),
            _random_returns(self.profile, self.max_steps),
        )
        needed = float(random.mean() + _SPREADS * random.std(ddof=1))
        return PlayCheck(
            mean_return=mean,
            random_return=float(random.mean()),
            needed_return=needed,
            episodes=self.count,
            can_play=mean > needed,
        )


def check_play(
    policy: Policy,
    profile: Profile,
    *,
    seed: int,
    episodes: int = EPISODES,
    progress: Progress = silent,
) -> PlayCheck:
    return PlayRecord(policy, profile, seed, episodes).check(progress)


@cache
def _random_returns(profile: Profile, max_steps: int) -> NDArray[np.float64]:
    """The seed is fixed, so that every agent of a profile meets the same bar."""
    player = RandomPolicy(spaces_of(profile).actions, stream(0, "random player"))
    rng = stream(0, "random player's games")
    return play(player, profile, episodes=_RANDOM_EPISODES, rng=rng, max_steps=max_steps).returns
