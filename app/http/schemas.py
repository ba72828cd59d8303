"""The building blocks of requests and replies."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from flare.core.envs.catalog import resolve_profile
from flare.errors import ProfileError
from flare.formats.profile import Profile
from flare.overrides import pairs

Id = Annotated[
    str,
    Field(pattern=r"^[\w-]+$", max_length=64, examples=["pol_6ce10cj72sfa3m0k"]),
]
Name = Annotated[
    str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$", examples=["agent.onnx"])
]
Prose = Annotated[
    str,
    Field(max_length=10_000, pattern=r"^[^\x00]*[^\x00\s][^\x00]*$"),
]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$", examples=["9f86d081" * 8])]


class RequestBody(BaseModel):
    """An unknown field is refused, so that nobody believes they chose a seed or a control."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ReplyBody(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class RecordOut(ReplyBody):
    id: Id
    created_at: datetime = Field(examples=["2026-03-01T09:30:00Z"])


_ENV = "Any usual spelling of the environment."


class _ProfileSettings(RequestBody):
    profile: list[Name] = Field(
        default=[],
        max_length=16,
        description="Profile settings that depart from the default, each as `KEY=VALUE`.",
        examples=[[]],
    )

    def _resolved(self, env: str) -> Profile:
        return resolve_profile(env, pairs(self.profile, error=ProfileError))


class ProfileIn(_ProfileSettings):
    env: Name = Field(description=_ENV, examples=["Pong"])

    def resolved(self) -> Profile:
        return self._resolved(self.env)


class OptionalProfileIn(_ProfileSettings):
    env: Name | None = Field(
        default=None, description=f"{_ENV} A task with no simulator has none.", examples=["Pong"]
    )

    def resolved(self) -> Profile | None:
        if self.env is None and self.profile:
            raise ProfileError("`profile` needs `env`.")
        return None if self.env is None else self._resolved(self.env)
