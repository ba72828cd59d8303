"""Why a file may have been misread. Whatever is made from that file keeps its doubts."""

from collections.abc import Iterable
from enum import StrEnum

from flare.formats.refusal import EXPORT_ONNX

ONNX_METADATA_KEY = "flare_doubts"


class Doubt(StrEnum):
    """Files store these codes, so they never change."""

    MISSING_STATISTICS = "missing_statistics"
    UNREAD_NORMALISATION = "unread_normalisation"
    ZERO_BIASES = "zero_biases"
    OTHER_READINGS = "other_readings"
    """It holds one of several readings that play. That matters only when it is the suspect."""


OTHER_READINGS = (
    "It was made from a file that can also be read in other ways, and holds only one of them. "
    "Test the file that training saved."
)

_CAUTIONS = {
    Doubt.MISSING_STATISTICS: (
        "It was trained under VecNormalize, and its statistics are missing. "
        "Use the file that training saved, with its vecnormalize.pkl beside it."
    ),
    Doubt.UNREAD_NORMALISATION: (
        f"It has a norm or a gain that the reading leaves out. {EXPORT_ONNX}"
    ),
    Doubt.ZERO_BIASES: (
        "Its biases are all zero, as before training, so play does not confirm the reading. "
        + EXPORT_ONNX
    ),
}


def caution_of(doubts: Iterable[Doubt]) -> str | None:
    """Why no reading can be trusted, if so, with the way out."""
    return next((_CAUTIONS[doubt] for doubt in doubts if doubt in _CAUTIONS), None)
