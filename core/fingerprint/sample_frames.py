"""A few frames of a verification, for a person to look at. None is masked. Needs no torch."""

import io

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from flare.actions import NO_ANSWER
from flare.core.envs.atari import action_names
from flare.core.envs.catalog import find_env
from flare.core.fingerprint.queries import QuerySet
from flare.core.seeds import stream
from flare.evidence.records import Bytes
from flare.rules.keyed_1.clean import CleanTest
from flare.rules.transcript import Transcript

_FRAMES = 8


class SampleFrame(BaseModel):
    png: Bytes = Field(description="The newest frame of a clean query.")
    owner: str = Field(description="The action of the owner's policy.", examples=["right"])
    suspect: str = Field(examples=["right + fire"])


def draw_sample_frames(
    transcript: Transcript, queries: QuerySet, *, nonce: int
) -> list[SampleFrame]:
    """The nonce picks them, so that they flatter nobody. Only Atari games have any."""
    answers, profile = transcript.answers.get(CleanTest.name), transcript.profile
    if answers is None or profile.atari is None:
        return []
    rows = queries.draw(stream(nonce, "queries"))
    rows = rows[queries.codes[rows] == CleanTest.code]
    names = action_names(find_env(profile.env).source, profile.atari)
    answered = np.flatnonzero(np.array(answers.suspect) != NO_ANSWER)
    frames = []
    for place in stream(nonce, "frames").permutation(answered)[:_FRAMES].tolist():
        png = io.BytesIO()
        Image.fromarray(queries.states[rows[place]][-1]).save(png, "PNG")
        owner, suspect = names[answers.owner[place]], names[answers.suspect[place]]
        frames.append(SampleFrame(png=png.getvalue(), owner=owner, suspect=suspect))
    return frames
