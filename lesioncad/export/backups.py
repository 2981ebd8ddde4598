"""Numbered subdirectories that preserve what a new run replaces in an output directory."""

import filecmp
import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

_BACKUP_PREFIX = "previous-"
_logger = logging.getLogger(__name__)


def list_backup_directories(directory: Path) -> list[Path]:
    return sorted(directory.glob(f"{_BACKUP_PREFIX}[0-9]*/"))


@contextmanager
def create_backup_directory(directory: Path) -> Iterator[Path]:
    """Yield a new `previous-N` in `directory`. On exit it is removed if empty, and otherwise named in a warning."""
    for number in count(len(list_backup_directories(directory)) + 1):
        with suppress(FileExistsError):
            (backup_directory := directory / f"{_BACKUP_PREFIX}{number}").mkdir()
            break
    try:
        yield backup_directory
    finally:
        if any(backup_directory.iterdir()):
            _logger.warning("The earlier files are kept in %s", backup_directory)
        else:
            backup_directory.rmdir()


@contextmanager
def back_up_if_changed(directory: Path, paths: Iterable[Path]) -> Iterator[None]:
    """For code that writes in place: copy `paths`, and keep the copies of those that the block changes or deletes.

    Each path is a file or a flat subdirectory of `directory`. A subdirectory is kept whole.
    """
    existing_paths = [path for path in paths if path.exists()]
    if not existing_paths:
        yield
        return
    with create_backup_directory(directory) as backup_directory:
        for path in existing_paths:
            if path.is_dir():
                shutil.copytree(path, backup_directory / path.name)
            else:
                shutil.copy2(path, backup_directory / path.name)
        try:
            yield
        finally:
            for path in existing_paths:
                _delete_if_identical(backup_directory / path.name, path)


def _delete_if_identical(copy: Path, original: Path) -> None:
    if copy.is_dir():
        _, different, missing = filecmp.cmpfiles(copy, original, [path.name for path in copy.iterdir()], shallow=False)
        if not different and not missing:
            shutil.rmtree(copy)
    elif original.is_file() and filecmp.cmp(copy, original, shallow=False):
        copy.unlink()
