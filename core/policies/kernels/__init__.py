"""ONNX operators as torch functions.

Positional parameters are an operator's inputs. Keyword-only parameters are its attributes, in
snake case, and their annotations decide which values a file may give.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from flare.formats.policy_limits import MAX_AXES

Flag = Literal[0, 1]
Integers = Annotated[tuple[int, ...], Field(max_length=MAX_AXES)]
Sizes = Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(max_length=MAX_AXES)]
Margins = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(max_length=2 * MAX_AXES)]


class Cost(NamedTuple):
    """Upper bounds for one call, known before it is made."""

    values: int
    multiply_adds: int = 0
