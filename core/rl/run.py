"""All that decides a training run's result. Needs no torch."""

import re
import shlex
from dataclasses import dataclass, field

from flare.core.envs.games import spaces_of
from flare.core.rl.recipes import settings_for
from flare.core.rl.settings import Algorithm, Preset, Settings
from flare.errors import FlareError
from flare.formats.profile import ActionKind, Profile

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
    algorithm: Algorithm = Algorithm.PPO
    preset: Preset = Preset.RECIPE
    start_file: str | None = None
    """The policy that it fine-tunes, as the command names it."""

    def settings(self) -> Settings:
        """Raises FlareError. Fine-tuning cuts the rate, and explores as a trained agent does."""
        if spaces_of(self.profile).actions.kind is not ActionKind.DISCRETE:
            raise FlareError(
                f"{self.profile} has continuous actions, and only discrete ones are trained here. "
                "Train with Stable-Baselines3: every other command reads the zip that it saves."
            )
        settings = settings_for(self.algorithm, self.profile, self.overrides, self.preset)
        if self.start_file is None:
            return settings
        tuning: dict[str, object] = {"learning_rate": settings.learning_rate / 100, "decay": False}
        if self.algorithm is Algorithm.DQN:
            tuning |= {"first_exploration": 0.01, "exploration": 0.01, "last_exploration": None}
        if self.algorithm is Algorithm.NOISY_DQN:
            tuning["first_exploration"] = 0
        return settings_for(self.algorithm, self.profile, tuning | self.overrides, self.preset)

    def continues(self, command: str) -> bool:
        """Whether `command` made this same run, with any limits."""
        return re.sub(r" --(steps|stop-at) \S+", "", command) == self.command(with_limits=False)

    def command(self, *, with_limits: bool = True) -> str:
        """The command that makes this run."""
        words = ["flare", "train", "--env", self.profile.env, "--seed", str(self.seed)]
        words += [] if self.algorithm is Algorithm.PPO else ["--algorithm", self.algorithm]
        words += [] if self.preset is Preset.RECIPE else ["--preset", self.preset]
        words += [] if self.start_file is None else ["--from", self.start_file]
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
