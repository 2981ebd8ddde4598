"""Replacing a set of files in a directory: all of them, or none."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from lesioncad.export.backups import create_backup_directory

_LOCK_FILE = ".lesioncad-lock"
_STAGING_DIRECTORY = ".lesioncad-writing"


@dataclass(frozen=True)
class FileSet:
    """Files that are written together. The last of `file_names` marks the set as complete."""

    directory: Path
    file_names: Sequence[str]

    @property
    def checksum_path(self) -> Path:
        return self.directory / f".lesioncad-{self.file_names[-1]}.sha256"

    def list_files(self) -> list[Path]:
        return [path for name in self.file_names if (path := self.directory / name).exists()]

    def compute_checksums(self) -> set[str]:
        """Return a line for each file, in the format of sha256sum."""
        return {
            f"{hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None}  {path.name}"
            for path in self.list_files()
        }

    def is_modified(self) -> bool:
        """Return whether a file differs from what was written. A file without a recorded checksum does."""
        recorded = self.checksum_path.read_text("ascii", "replace") if self.checksum_path.is_file() else ""
        return not self.compute_checksums() <= set(recorded.splitlines())


@contextmanager
def stage_files(target: FileSet) -> Iterator[FileSet]:
    """Lock the target's directory against other writers, and yield an empty set to write and pass to `commit_files`.

    The staging directory is inside the target's, so moves are atomic, no patient data reaches a temporary directory,
    and the files inherit the target's permissions. `tempfile.mkdtemp` would give them an owner-only ACL on Windows.
    """
    target.directory.mkdir(parents=True, exist_ok=True)
    staging_directory = target.directory / _STAGING_DIRECTORY
    with FileLock(target.directory / _LOCK_FILE):
        for abandoned in target.directory.glob(f"{_STAGING_DIRECTORY}*"):  # Left by a writer that was killed.
            shutil.rmtree(abandoned)
        staging_directory.mkdir()
        try:
            yield FileSet(staging_directory, target.file_names)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def commit_files(staged: FileSet, target: FileSet, *, back_up: bool) -> None:
    """Replace all of `target` with `staged`. With `back_up`, the replaced files move to a backup directory.

    No backup is made if each replaced file has an identical successor.
    """
    checksums = staged.compute_checksums()
    staged.checksum_path.write_text("".join(f"{line}\n" for line in sorted(checksums)), "ascii")
    new_files = [staged.checksum_path, *staged.list_files()]
    for path in new_files:
        with path.open("r+b") as file:
            os.fsync(file.fileno())  # A network drive may report a full disk only now.
    old_files = [path for path in (target.checksum_path, *target.list_files()) if path.exists()]
    with ExitStack() as stack:
        if back_up and not target.compute_checksums() <= checksums:
            destination = stack.enter_context(create_backup_directory(target.directory))
        else:
            destination = staged.directory / "replaced"
            destination.mkdir()
        # The file that marks the set as complete is removed first and added last.
        removals = [(path, destination / path.name) for path in reversed(old_files)]
        _move_all([*removals, *((path, target.directory / path.name) for path in new_files)])


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Apply `moves`, and undo them if one fails, as on Windows while a spreadsheet has the file open."""
    with ExitStack() as undo:
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()
