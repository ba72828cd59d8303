"""The roles in a pool of independent agents, and how many it needs."""

import shlex
from enum import StrEnum

from flare.formats.profile import Profile

MIN_CONTROLS = 4
"""A calibrated verdict needs this many, besides the owner and the suspect."""
WANTED_REFERENCES = 4


class Role(StrEnum):
    REFERENCE = "reference"
    """Shapes the masks, so it can never vouch for them."""
    CONTROL = "control"
    """Answers the suspect's queries, to show what a stranger scores."""


def how_to_add(profile: Profile, count: int, role: Role) -> str:
    """The sentence that tells a user how to get `count` more agents."""
    if profile.recording:
        return f"Without a server, give such agents to `flare compare` with --{role}."
    settings = (w for k, v in profile.changed_settings().items() for w in ("--profile", f"{k}={v}"))
    where = shlex.join(["--env", profile.env, *settings])
    choice = "" if role is Role.CONTROL else f" --role {role}"
    return (
        f"An admin can run `flare pool train {where} --count {count}{choice}`, or `flare pool add "
        f"FILE {where}{choice}`. Without a server, make agents with `flare train {where} --seed N "
        f"--out FILE` and give each to `flare compare` with --{role}."
    )
