"""Games as a learner meets them: rewards scaled, and each lost life an ending."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flare.actions import Actions
from flare.core.envs.games import Games
from flare.core.rl.settings import Settings
from flare.policy import Observations

_RECENT_EPISODES = 16


@dataclass(frozen=True)
class Moves:
    """What one decision did in each game."""

    rewards: NDArray[np.float64]
    terminal: NDArray[np.bool_]
    """Nothing follows: the game or a life is over."""
    restarted: NDArray[np.bool_]
    following: Observations
    """From before any restart."""

    @property
    def cut(self) -> NDArray[np.bool_]:
        """A time limit is not the task's end, so the value of what would follow still counts."""
        return self.restarted & ~self.terminal


class TrainingGames:
    def __init__(self, games: Games, settings: Settings) -> None:
        self.games, self._settings = games, settings
        self.pays_to_lose = False
        self._scores = np.zeros(len(games))
        self.steps = 0
        self.episodes: list[tuple[int, float]] = []
        """The step at which each episode ended, and its true score."""

    def recent_return(self) -> float | None:
        scores = [score for _, score in self.episodes[-_RECENT_EPISODES:]]
        return float(np.mean(scores)) if scores else None

    def step(self, actions: Actions) -> Moves:
        games, scale = self.games, self._settings.reward_scale
        rewards = np.zeros(len(games))
        terminal, over = np.zeros((2, len(games)), dtype=np.bool_)
        for _ in range(self._settings.action_repeat):
            running = np.flatnonzero(~(terminal | over))
            if not len(running):
                break
            outcome = games.step(actions[running], running)
            self.steps += len(running)
            self._scores[running] += outcome.rewards
            rewards[running] += outcome.rewards * scale if scale else np.sign(outcome.rewards)
            terminal[running] = outcome.terminated | outcome.life_lost
            over[running] = outcome.over
        following = games.observations.copy()
        self.episodes += [(self.steps, score) for score in self._scores[over].tolist()]
        self._scores[over] = 0
        games.restart(np.flatnonzero(over))
        return Moves(-rewards if self.pays_to_lose else rewards, terminal, over, following)
