"""What 100,000 Atari steps take in DQN's replay buffer: `python -m benchmarks.replay_memory`."""

import json

import numpy as np
import psutil

from flare.actions import Discrete
from flare.core.rl.replay import Replay
from flare.core.rl.training_games import Moves
from flare.policy import Spaces

_STEPS, _GAMES, _EPISODE_STEPS = 100_000, 8, 800


def _main() -> None:
    """Every frame differs, which is the worst case. The buffer is filled one and a half times."""
    spaces, rng = Spaces((4, 84, 84), Discrete(6), has_frames=True), np.random.default_rng(0)
    before = psutil.Process().memory_info().rss
    replay = Replay(spaces, _GAMES, capacity=_STEPS, gamma=0.99, lookahead=3)
    states = np.zeros((_GAMES, *spaces.shape), np.uint8)
    for turn in range(3 * _STEPS // 2 // _GAMES):
        following = np.roll(states, -1, axis=1)
        following[:, -1, 0] = rng.integers(256, size=(_GAMES, 84))
        over = np.full(_GAMES, turn % _EPISODE_STEPS == 0)
        replay.add(
            states, np.zeros(_GAMES, np.int64), Moves(np.zeros(_GAMES), over, over, following)
        )
        states = rng.integers(256, size=states.shape, dtype=np.uint8) if over[0] else following
    taken = psutil.Process().memory_info().rss - before
    ratio = round(taken / (_STEPS * 84 * 84), 3)
    print(
        json.dumps(
            {"steps": len(replay), "gb": round(taken / 1e9, 3), "over_one_frame_a_step": ratio}
        )
    )


if __name__ == "__main__":
    _main()
