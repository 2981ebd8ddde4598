"""The messages between Slicer and its worker. They go through pipes, so no patient data touches the disk."""

import struct
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import override

from lesioncad.errors import InputError

LENGTH_PREFIX = struct.Struct("<Q")
"""Precedes every frame."""


@dataclass(frozen=True, eq=False)
class CachedArgument:
    """A large argument that is sent once, and stays in the worker with its cached properties."""

    cache_key: Hashable
    """Changes whenever the content does."""


@dataclass(frozen=True)
class WorkerRequest:
    import_directory: str
    """Contains the package that defines the task."""
    retained_keys: list[Hashable]
    new_arguments: list[CachedArgument]
    pickled_call: bytes
    """The pickled task and its arguments, with each `CachedArgument` replaced by its key."""


class PartialExportError(InputError):
    """All files but the DICOM objects were written. Slicer unpickles this without importing the exporters."""

    def __init__(self, message: str, report_path: Path) -> None:
        super().__init__(message, report_path)
        self.report_path = report_path

    @override
    def __str__(self) -> str:
        return str(self.args[0])


class ReplyKind(Enum):
    STARTED = auto()
    PROGRESS = auto()
    RESULT = auto()
    INPUT_ERROR = auto()
    FAILED = auto()
    IMPORT_FAILED = auto()
