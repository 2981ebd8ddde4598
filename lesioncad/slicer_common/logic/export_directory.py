"""The timestamped directory that one export writes to."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.report.formatting import join_nonempty
from lesioncad.worker.protocol import PartialExportError

_MAX_CASE_NAME_LENGTH = 48


@contextmanager
def createExportDirectory(parentDirectory: Path, moduleName: str, caseName: str) -> Iterator[Path]:
    """Create a new directory in `parentDirectory`, and remove it if the export fails or is cancelled.

    It is kept after a `PartialExportError`. The path is absolute, because the worker keeps its first working directory.
    """
    safeCaseName = re.sub(r"[^\w-]+", "_", caseName)[:_MAX_CASE_NAME_LENGTH].strip("_")
    name = join_nonempty(moduleName, safeCaseName, f"{datetime.now():%Y%m%d-%H%M%S}", separator="-")
    directory = _createUniqueDirectory(parentDirectory.absolute(), name)
    try:
        yield directory
    except PartialExportError:
        raise
    except BaseException:  # Cancellation raises GeneratorExit.
        shutil.rmtree(directory, ignore_errors=True)
        raise


def _createUniqueDirectory(parentDirectory: Path, name: str) -> Path:
    directory, suffix = parentDirectory / name, 1
    while directory.exists():
        suffix += 1
        directory = parentDirectory / f"{name}-{suffix}"
    try:
        directory.mkdir(parents=True)
    except OSError as error:
        message = _("Cannot write to {directory}: {cause}. Choose another directory.")
        raise InputError(message.format(directory=parentDirectory, cause=error.strerror)) from None
    return directory
