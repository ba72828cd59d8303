"""What an attack costs the thief: the share of achievable return lost (FLARE, Eq. 6 and 7)."""

from dataclasses import dataclass

from flare.actions import Actions
from flare.core.envs.rollout import play
from flare.core.policies.network import Network
from flare.core.rl.states import scores_of
from flare.core.seeds import stream
from flare.formats.profile import Profile
from flare.policy import Observations, Policy

__all__ = ["Baseline", "WorstPlayer", "impact", "measure_baseline"]


def impact(original: float, modified: float, worst: float) -> float | None:
    """Not clipped: a copy that plays better is below 0. None where nothing could be lost."""
    return None if original == worst else (original - modified) / (original - worst)


@dataclass(frozen=True)
class WorstPlayer:
    """Plays the lowest score, or the opposite action. The paper leaves R_min open; this is ours."""

    network: Network

    def act(self, observations: Observations) -> Actions:
        return self.network.actions_from(-scores_of(self.network, observations))


@dataclass(frozen=True)
class Baseline:
    """An untouched agent's return and its worst, against which any number of copies are held."""

    original: float
    worst: float
    profile: Profile
    seed: int
    episodes: int
    max_steps: int | None

    def mean_return(self, policy: Policy) -> float:
        """From the start states that `original` and `worst` were measured on."""
        return _mean_return(policy, self.profile, self.seed, self.episodes, self.max_steps)

    def impact(self, mean_return: float) -> float | None:
        return impact(self.original, mean_return, self.worst)


def measure_baseline(
    network: Network,
    profile: Profile,
    *,
    seed: int,
    episodes: int = 10,
    max_steps: int | None = None,
) -> Baseline:
    games = (profile, seed, episodes, max_steps)
    original, worst = _mean_return(network, *games), _mean_return(WorstPlayer(network), *games)
    return Baseline(original, worst, *games)


def _mean_return(
    policy: Policy, profile: Profile, seed: int, episodes: int, max_steps: int | None
) -> float:
    rng = stream(seed, "impact")
    played = play(policy, profile, episodes=episodes, rng=rng, max_steps=max_steps)
    return float(played.returns.mean())
