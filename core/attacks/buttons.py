"""Atari actions that differ only in the FIRE button. In many games they play alike."""

import numpy as np
from ale_py import ALEInterface, LoggerMode, roms

from flare.actions import Actions
from flare.core.envs.catalog import find_env
from flare.errors import FlareError
from flare.formats.profile import Profile

__all__ = ["action_meanings", "fire_table"]


def action_meanings(profile: Profile) -> tuple[str, ...]:
    """The name of each action of an Atari game, such as NOOP or LEFTFIRE."""
    if profile.atari is None:
        raise FlareError(f"{profile} is not an Atari game, so it has no FIRE button.")
    ALEInterface.setLoggerMode(LoggerMode.Error)
    console = ALEInterface()
    console.loadROM(str(roms.get_rom_path(find_env(profile.env).source)))
    full = profile.atari.full_action_space
    buttons = console.getLegalActionSet() if full else console.getMinimalActionSet()
    return tuple(button.name for button in buttons)


def fire_table(profile: Profile, *, press: bool, release: bool) -> Actions:
    """Maps each action to its counterpart with FIRE pressed, released, or (with both) flipped.

    An action with no counterpart in the game's action set maps to itself.
    """
    names = action_meanings(profile)
    table = np.arange(len(names))
    for plain, name in enumerate(names):
        counterpart = name.removeprefix("NOOP") + "FIRE"
        if counterpart in names and press:
            table[plain] = names.index(counterpart)
        if counterpart in names and release:
            table[names.index(counterpart)] = plain
    if (table == np.arange(len(names))).all():
        raise FlareError(f"No two actions of {profile} differ only in FIRE: {', '.join(names)}.")
    return table
