"""Verification as FLARE publishes it (Algorithm 2): live episodes, one for each mask."""

import numpy as np
from numpy.typing import NDArray

from flare.core.envs.games import Games
from flare.core.envs.play_check import PlayRecord
from flare.core.fingerprint.sets import Masks, add_masks
from flare.policy import Policy
from flare.progress import Progress, portion, silent
from flare.rules.transcript import Answers

WINDOW = 40


def run_trial(
    record: PlayRecord,
    owner: Policy,
    masks: Masks,
    *,
    rng: np.random.Generator,
    window: int = WINDOW,
    finish_episodes: bool = True,
    progress: Progress = silent,
) -> tuple[Answers, NDArray[np.float64]]:
    """Both agents' actions in each mask's window, and the suspect's return under each mask.

    The suspect, whose undisturbed episodes are in `record`, steers the game. A window starts in
    the first half of an episode. Unless `finish_episodes`, play ends with it.
    """
    length = int(record.episodes(portion(progress, 0, 0.5)).lengths.min())
    starts = rng.integers(max(min(length // 2, length - window), 1), size=len(masks))
    ends = np.full(len(masks), record.max_steps) if finish_episodes else starts + window
    returns, running, step = np.zeros(len(masks)), np.arange(len(masks)), 0
    seen: list[tuple[int, int, int]] = []
    with Games(record.profile, len(masks), record.starts()) as games:
        while len(running):
            shown = games.observations[running]
            inside = (starts[running] <= step) & (step < starts[running] + window)
            shown[inside] = add_masks(shown[inside], masks[running[inside]])
            actions = record.policy.act(shown)
            if inside.any():
                seen += zip(running[inside], owner.act(shown[inside]), actions[inside], strict=True)
            outcome = games.step(actions, running)
            returns[running] += outcome.rewards
            step += 1
            running = running[~outcome.over & (step < ends[running])]
            if step % 50 == 0:
                progress(0.5 + min(step / length, 1) / 2, "playing with masks")
    units, owners, suspects = np.array(seen, dtype=np.int64).reshape(-1, 3).T.tolist()
    answers = Answers(units=units, owner=owners, suspect=suspects)
    return answers, returns
