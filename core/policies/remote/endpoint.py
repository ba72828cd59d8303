"""Where a remote agent is, and how much it may be asked."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

_MAX_BUDGET = 200_000


class Endpoint(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    url: str = Field(
        max_length=2000,
        description="`https://`, unless the operator allows its network. For `oip`, the model's "
        "address, without `/infer`.",
        examples=["https://agents.example/v2/models/pong"],
    )
    protocol: Literal["oip", "json"] = Field(
        default="oip", description="The Open Inference Protocol v2 over REST, or plain JSON."
    )
    unit_frames: bool = Field(
        default=False, description="Send frames from 0 to 1, and not from 0 to 255."
    )
    max_batch: int = Field(default=16, ge=1, le=256)
    requests_per_second: float | None = Field(default=None, ge=0.1, examples=[None])
    query_budget: int = Field(
        default=10_000,
        ge=1,
        le=_MAX_BUDGET,
        description="The most observations that one verification's tests may send.",
    )
    play_budget: int = Field(
        default=15_000,
        ge=0,
        le=_MAX_BUDGET,
        description="The same for its play check, without which a suspect cannot be cleared.",
    )
