"""All that decides a training run's result. Needs no torch."""

import shlex
from dataclasses import dataclass, field

from core.envs.profile import Profile

__all__ = ["Run"]


@dataclass(frozen=True)
class Run:
    profile: Profile
    seed: int
    steps: int
    stop_at: float | None = None
    """End early once the stored agent, playing greedily, has this mean return."""
    init_seed: int | None = None
    """For the first weights, where they should not follow from `seed`."""
    overrides: dict[str, object] = field(default_factory=dict)

    def command(self, *, with_limits: bool = True) -> str:
        """The command that makes this run."""
        words = ["flare", "train", "--env", self.profile.env, "--seed", str(self.seed)]
        if with_limits:
            words += ["--steps", str(self.steps)]
            words += [] if self.stop_at is None else ["--stop-at", f"{self.stop_at:g}"]
        words += [] if self.init_seed is None else ["--init-seed", str(self.init_seed)]
        for flag, pairs in (
            ("--profile", self.profile.changed_settings()),
            ("--set", self.overrides),
        ):
            for key in sorted(pairs):
                words += [flag, f"{key}={pairs[key]}"]
        return shlex.join(words)
