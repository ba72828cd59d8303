"""Who is in a pool, without running anyone. Needs no torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol

from pydantic import TypeAdapter

from flare.formats.pool import MIN_CONTROLS, WANTED_REFERENCES, Role
from flare.formats.profile import Profile

SHIPPED = Path(__file__).parent / "shipped"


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


@cache
def _roster() -> list[Member]:
    return TypeAdapter(list[Member]).validate_json((SHIPPED / "roster.json").read_bytes())
