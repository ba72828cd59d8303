"""A GIF of a policy playing."""

import os
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO

import numpy as np
from PIL import Image

from flare.core.envs.catalog import find_env
from flare.core.envs.games import Games
from flare.core.envs.gymnasium_game import GymnasiumGame
from flare.core.seeds import draw_seed, stream
from flare.errors import ProfileError
from flare.formats.profile import Profile
from flare.policy import Policy

_MAX_STEPS = 600
_EVERY = 2
_ZOOM = 3
_WIDTH = 300


def record_gif(policy: Policy, profile: Profile, *, seed: int) -> bytes:
    """The start of one game. An Atari game is shown as the policy sees it."""
    pictures = _observed if profile.atari else _rendered
    first, *rest = pictures(policy, profile, stream(seed, "gif"))
    step_ms = 1000 * profile.atari.frame_skip // 60 if profile.atari else 25
    file = BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=step_ms * _EVERY, loop=0)
    return file.getvalue()


def _observed(policy: Policy, profile: Profile, rng: np.random.Generator) -> Iterator[Image.Image]:
    with Games(profile, 1, rng) as games:
        for step in range(_MAX_STEPS):
            if step % _EVERY == 0:
                yield Image.fromarray(games.observations[0, -1].repeat(_ZOOM, 0).repeat(_ZOOM, 1))
            if games.step(policy.act(games.observations)).over[0]:
                return


def _rendered(policy: Policy, profile: Profile, rng: np.random.Generator) -> Iterator[Image.Image]:
    entry = find_env(profile.env)
    with closing(GymnasiumGame(entry)) as game:
        if "rgb_array" not in game.env.metadata.get("render_modes", ()):
            raise ProfileError(f"{profile} cannot draw itself, so there can be no GIF.")
    # Without this, pygame looks for a screen and a sound card, and complains on a server.
    for driver in "SDL_VIDEODRIVER", "SDL_AUDIODRIVER":
        os.environ.setdefault(driver, "dummy")
    with closing(GymnasiumGame(entry, render_mode="rgb_array")) as game:
        seen = game.reset(draw_seed(rng))
        for step in range(_MAX_STEPS):
            if step % _EVERY == 0:
                try:
                    picture = Image.fromarray(np.asarray(game.env.render()))
                except Exception as error:  # Each renderer has errors of its own.
                    raise ProfileError(f"{profile} cannot be drawn here: {error}") from error
                picture.thumbnail((_WIDTH, _WIDTH))
                yield picture
            game.send(policy.act(np.asarray([seen], game.spaces.dtype)).tolist()[0])
            seen, _, is_over, is_cut, _ = game.receive()
            if is_over or is_cut:
                return
