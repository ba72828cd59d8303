"""A few frames of a verification, for a person to look at. None is masked. Needs no torch."""

import io

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from flare.core.envs.atari import action_names
from flare.core.envs.catalog import find_env
from flare.core.fingerprint.queries import Bank, Kind
from flare.core.fingerprint.questioning import draw_rows
from flare.core.seeds import stream
from flare.evidence.records import Bytes
from flare.policy import NO_ANSWER
from flare.rules.transcript import Transcript

_FRAMES = 8


class Exhibit(BaseModel):
    png: Bytes = Field(description="The newest frame of a clean query.")
    owner: str = Field(description="The action of the owner's policy.", examples=["right"])
    suspect: str = Field(examples=["right + fire"])


def draw_exhibits(transcript: Transcript, bank: Bank, *, nonce: int) -> list[Exhibit]:
    """The nonce picks them, so that they flatter nobody. Only Atari games have any."""
    answers, profile = transcript.clean, transcript.profile
    if answers is None or profile.atari is None:
        return []
    rows = draw_rows(bank, stream(nonce, "queries"))
    rows = rows[bank.kinds[rows] == Kind.CLEAN]
    names = action_names(find_env(profile.env).source, profile.atari)
    answered = np.flatnonzero(np.array(answers.suspect) != NO_ANSWER)
    exhibits = []
    for place in stream(nonce, "exhibits").permutation(answered)[:_FRAMES].tolist():
        png = io.BytesIO()
        Image.fromarray(bank.states[rows[place]][-1]).save(png, "PNG")
        owner, suspect = names[answers.owner[place]], names[answers.suspect[place]]
        exhibits.append(Exhibit(png=png.getvalue(), owner=owner, suspect=suspect))
    return exhibits
