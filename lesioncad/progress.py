"""The progress callback of long-running operations."""

from collections.abc import Callable

type Progress = Callable[[float, str], None]
"""Called with the completed fraction, from 0 to 1, and a description of the current step."""


def ignore_progress(_progress_fraction: float, _step: str) -> None:
    """Discard the progress report; the default callback."""
