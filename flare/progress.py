"""How long work reports itself."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Takes the share done, 0 to 1, and the stage's name. It may raise, to cancel the work."""


def silent(share: float, stage: str) -> None:
    """Report nowhere."""


def portion(progress: Progress, start: float, end: float, stage: str | None = None) -> Progress:
    """Map a step's 0 to 1 onto `start` to `end` of the whole, under another name if given."""
    return lambda share, inner: progress(start + (end - start) * share, stage or inner)
