"""The ways in which a policy may be asked to act."""

from enum import StrEnum


class Mode(StrEnum):
    """How a network with noisy layers acts: on its mean weights, or on a new draw each time."""

    MEAN = "mean"
    SAMPLED = "sampled"
