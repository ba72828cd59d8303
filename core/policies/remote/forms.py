"""The two forms of request and reply. A reply is hostile until it has been read."""

import json
import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, JsonValue, ValidationError

from flare.actions import Actions, ActionSpace, Output
from flare.errors import RemoteError
from flare.policy import Observations, Spaces

_FLOATS = ("FP16", "FP32", "FP64")
_INTEGERS = ("UINT8", "UINT16", "UINT32", "UINT64", "INT16", "INT32", "INT64")
"""Those that hold a grey level."""


class GarbledError(RemoteError):
    """The message completes "The server …"."""


class Form(Protocol):
    @property
    def suffix(self) -> str: ...

    @property
    def batch(self) -> int | None:
        """The only batch size that the endpoint takes, if it has one."""

    def request(self, observations: Observations) -> bytes: ...

    def answers(self, body: bytes, count: int) -> Actions:
        """One for each observation, which may still be no valid action. Raises GarbledError."""


class _Plain(BaseModel):
    actions: JsonValue


@dataclass(frozen=True)
class PlainForm:
    actions: ActionSpace
    suffix: str = ""
    batch: None = None

    def request(self, observations: Observations) -> bytes:
        return _dump({"observations": observations.tolist()})

    def answers(self, body: bytes, count: int) -> Actions:
        try:
            values = _numbers(_Plain.model_validate_json(body).actions)
        except ValidationError as error:
            raise GarbledError("sent a reply that is not JSON with `actions`") from error
        if values is None or (actions := self.actions.read_actions(values, count)) is None:
            raise GarbledError("did not send one action for each observation")
        return actions


class _Declared(BaseModel):
    name: str = Field(default="observation", max_length=256)
    datatype: str = "FP32"
    shape: list[Annotated[int, Field(ge=-1, lt=2**31)]] = Field(default=[], max_length=8)


class _Metadata(BaseModel):
    name: str
    inputs: list[_Declared] | None = None


class _Output(BaseModel):
    datatype: str
    data: JsonValue


class _Inference(BaseModel):
    outputs: list[_Output]


_Layout = Literal["as is", "channels last", "flat"]


@dataclass(frozen=True)
class OipForm:
    """The Open Inference Protocol v2."""

    name: str
    datatype: str
    layout: _Layout
    has_batch_axis: bool
    batch: int | None
    actions: ActionSpace
    suffix: str = "/infer"

    @classmethod
    def declared_in(cls, metadata: bytes, spaces: Spaces, *, whole_numbers: bool) -> Self:
        """Follow the model's metadata. One that declares no input gets a batch of FP32."""
        try:
            inputs = _Metadata.model_validate_json(metadata).inputs or [_Declared()]
        except ValidationError as error:
            raise RemoteError(
                "The agent's address does not give Open Inference Protocol metadata. It should "
                "end in /v2/models/NAME."
            ) from error
        if len(inputs) > 1:
            raise RemoteError(f"The agent declares {len(inputs)} inputs. Only one can be given.")
        declared = inputs[0]
        if declared.datatype not in (usable := _FLOATS + (_INTEGERS if whole_numbers else ())):
            raise RemoteError(
                "The agent declares a data type that cannot hold these observations. They need "
                f"one of {', '.join(usable)}."
            )
        layout, has_batch_axis, batch = _arrangement(declared.shape, spaces)
        return cls(declared.name, declared.datatype, layout, has_batch_axis, batch, spaces.actions)

    def request(self, observations: Observations) -> bytes:
        if self.batch:
            observations = observations[np.arange(self.batch) % len(observations)]
        if self.layout == "channels last":
            observations = np.moveaxis(observations, 1, -1)
        elif self.layout == "flat":
            observations = observations.reshape(len(observations), -1)
        tensor = {
            "name": self.name,
            "datatype": self.datatype,
            "shape": observations.shape if self.has_batch_axis else observations.shape[1:],
            "data": observations.ravel().tolist(),
        }
        return _dump({"inputs": [tensor]})

    def answers(self, body: bytes, count: int) -> Actions:
        try:
            outputs = _Inference.model_validate_json(body).outputs
        except ValidationError as error:
            raise GarbledError("sent a reply that is not an inference response") from error
        read = [
            Output(np.zeros(0) if values is None else values, "INT" in output.datatype)
            for output, values in ((output, _numbers(output.data)) for output in outputs)
        ]
        if (actions := self.actions.read_outputs(read, self.batch or count)) is None:
            raise GarbledError(
                f"sent neither an action nor {self.actions.size} outputs for each observation"
            )
        return actions[:count]


def _arrangement(declared: list[int], spaces: Spaces) -> tuple[_Layout, bool, int | None]:
    if declared in ([], [-1]):
        return "as is", True, None
    shapes: dict[_Layout, tuple[int, ...]] = {"as is": spaces.shape}
    if spaces.has_frames:
        shapes["channels last"] = (*spaces.shape[1:], spaces.shape[0])
    shapes["flat"] = (math.prod(spaces.shape),)

    def fits(sizes: list[int], shape: tuple[int, ...]) -> bool:
        pairs = zip(sizes, shape, strict=False)
        return len(sizes) == len(shape) and all(size in (-1, ours) for size, ours in pairs)

    for layout, shape in shapes.items():
        if fits(declared[1:], shape) and (declared[0] == -1 or 1 <= declared[0] <= 256):
            return layout, True, None if declared[0] == -1 else declared[0]
    for layout, shape in shapes.items():
        if fits(declared, shape):
            return layout, False, 1
    raise RemoteError(
        f"The agent takes inputs of shape {tuple(declared)}, but the environment gives "
        f"{spaces.shape}. Check the environment and its profile."
    )


def _numbers(data: JsonValue) -> NDArray[np.float64] | None:
    """Flat or evenly nested numbers, as one row."""
    try:
        array = np.array(data)
    except ValueError:
        return None
    return array.astype(np.float64).ravel() if array.dtype.kind in "iuf" else None


def _dump(value: dict[str, Any]) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
