"""An environment profile pins all that decides what an agent sees."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, Field

from core.envs.catalog import find_env
from core.errors import ProfileError
from core.overrides import validated


class AtariSettings(BaseModel):
    """The defaults are the standard preprocessing, without sticky actions."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    frame_skip: int = Field(default=4, ge=1, le=16)
    frame_stack: int = Field(default=4, ge=1, le=8)
    frame_size: int = Field(default=84, ge=36, le=160)
    sticky_actions: float = Field(default=0.0, ge=0, lt=1)
    full_action_space: bool = False
    noop_max: int = Field(default=30, ge=0, le=300)
    fire_on_reset: bool = True


class Profile(BaseModel):
    """Two agents can be compared only under one profile."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    env: str = Field(examples=["Pong"])
    atari: AtariSettings | None = None

    def changed_settings(self) -> dict[str, object]:
        """The settings that `resolve_profile` needs to make this profile again."""
        return self.atari.model_dump(exclude_defaults=True) if self.atari else {}

    def __str__(self) -> str:
        changed = ", ".join(f"{key}={value}" for key, value in self.changed_settings().items())
        return f"{self.env} ({changed})" if changed else self.env


def resolve_profile(env: str, settings: Mapping[str, object] | None = None) -> Profile:
    """The profile for a name such as `pong` or `ALE/Pong-v5`. A name picks the game only."""
    entry = find_env(env)
    if not entry.is_atari:
        if settings:
            raise ProfileError(
                f"{entry.name} has no profile settings, but got {', '.join(settings)}. "
                "They apply to Atari games only."
            )
        return Profile(env=entry.name)
    atari = validated(AtariSettings, settings or {}, of="Profile", error=ProfileError)
    return Profile(env=entry.name, atari=atari)
