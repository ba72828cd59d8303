"""Who is in a pool, without running anyone. Needs no torch."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Protocol

from pydantic import TypeAdapter

from core.envs.profile import Profile

MIN_CONTROLS = 4
"""A calibrated verdict needs this many, besides the owner and the suspect."""
WANTED_REFERENCES = 4

SHIPPED = Path(__file__).parent / "shipped"


class Role(StrEnum):
    REFERENCE = "reference"
    """Shapes the masks, so it can never vouch for them."""
    CONTROL = "control"
    """Answers the suspect's queries, to show what a stranger scores."""


class _HasRole(Protocol):
    @property
    def role(self) -> Role: ...


@dataclass(frozen=True)
class Member:
    """An agent that ships in the package."""

    name: str
    profile: Profile
    role: Role
    digest: str
    architecture: str
    mean_return: float
    command: str

    def read(self) -> bytes:
        return (SHIPPED / self.profile.env / f"{self.name}.safetensors").read_bytes()


def shipped_members(profile: Profile) -> list[Member]:
    return [member for member in _roster() if member.profile == profile]


def shipped_profiles() -> set[Profile]:
    return {member.profile for member in _roster()}


def next_role(members: Iterable[_HasRole]) -> Role:
    """The role that a pool lacks most. Controls come first: no verdict stands without them."""
    roles = [member.role for member in members]
    if roles.count(Role.CONTROL) < MIN_CONTROLS or roles.count(Role.REFERENCE) >= WANTED_REFERENCES:
        return Role.CONTROL
    return Role.REFERENCE


def how_to_add(profile: Profile, count: int, role: Role) -> str:
    """The sentence that tells a user how to get `count` more agents."""
    settings = (w for k, v in profile.changed_settings().items() for w in ("--profile", f"{k}={v}"))
    where = shlex.join(["--env", profile.env, *settings])
    choice = "" if role is Role.CONTROL else f" --role {role}"
    return (
        f"An admin can run `flare pool train {where} --count {count}{choice}`, or `flare pool add "
        f"FILE {where}{choice}`. Without a server, make agents with `flare train {where} --seed N "
        f"--out FILE` and give each to `flare compare` with --{role}."
    )


@cache
def _roster() -> list[Member]:
    return TypeAdapter(list[Member]).validate_json((SHIPPED / "roster.json").read_bytes())
