from datetime import datetime

from pydantic import Field

from flare.app.http.schemas import OptionalProfileIn
from flare.app.jobs.schemas import JobOut
from flare.app.uploads.schemas import FileOut, UploadIn
from flare.formats.profile import ActionKind
from flare.formats.results import PlayCheck


class PolicyIn(UploadIn, OptionalProfileIn):
    actions: ActionKind | None = Field(
        default=None, description="With recorded observations, where the file does not show it."
    )


class PolicyOut(FileOut):
    play: PlayCheck | None = Field(
        description="Null until the job has succeeded, and always without a simulator.",
        examples=[
            {
                "mean_return": 19.4,
                "random_return": -20.3,
                "needed_return": -18.7,
                "episodes": 5,
                "can_play": True,
            }
        ],
    )
    job: JobOut = Field(description="The play check.")
    erased_at: datetime | None = Field(examples=[None])
    held_at: datetime | None = Field(
        default=None,
        description="Set by a restore. It cannot be used until you confirm it.",
        examples=[None],
    )
