"""Extraction of a ZIP archive into a private temporary directory."""

import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import override

from lesioncad.errors import InputError
from lesioncad.images.limits import MAX_FILES

MAX_EXTRACTED_BYTES = 8 * 2**30
_ZIP_SIGNATURE = b"PK\x03\x04"
_ENCRYPTED_FLAG = 1


class ExtractedArchive:
    """The files of a ZIP archive in `directory`, which is deleted when this object is collected, or at exit."""

    def __init__(self, archive_path: Path) -> None:
        temporary_directory = Path(tempfile.mkdtemp(prefix="lesioncad-"))
        delete_files = weakref.finalize(self, shutil.rmtree, temporary_directory, ignore_errors=True)
        # Error messages and reports name the directory, so it has the archive's name.
        self.directory = temporary_directory / archive_path.name
        try:
            _extract_members(archive_path, self.directory)
        except BaseException:
            delete_files()
            raise

    def retain_files(self, files: Iterable[str]) -> tuple[str, ...]:
        """Return `files` as a tuple that keeps the extracted files on disk, for `Study.dicom_files`."""
        retained_files = _RetainedFiles(files)
        retained_files.archive = self
        return retained_files


class _RetainedFiles(tuple[str, ...]):
    """Paths that reference their archive. A copy or a pickle is a plain tuple."""

    archive: ExtractedArchive

    @override
    def __reduce__(self) -> tuple[type, tuple[tuple[str, ...]]]:
        return tuple, (tuple(self),)


def is_zip_archive(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE


def _extract_members(archive_path: Path, output_directory: Path) -> None:
    """`ZipFile.extractall` confines paths to the directory, creates no links, and stops at the declared sizes."""
    name = archive_path.name
    try:
        with zipfile.ZipFile(archive_path) as archive:
            members = [member for member in archive.infolist() if not _is_ignored_member(member)]
            _validate_members(members, name)
            output_directory.mkdir()
            archive.extractall(output_directory, members)
    except NotImplementedError:
        raise InputError(
            f"{name} uses an unsupported compression method. Extract it, and give the directory."
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
        raise InputError(f"The ZIP archive {name} is truncated or corrupt. Copy it again.") from error
    except OSError as error:
        raise InputError(f"{name} cannot be extracted: {error}. Extract it, and give the directory.") from error


def _is_ignored_member(member: zipfile.ZipInfo) -> bool:
    """Return whether `member` is a directory, a hidden file or one of macOS's resource forks."""
    return member.is_dir() or PureWindowsPath(member.filename).name.startswith(".")


def _validate_members(members: list[zipfile.ZipInfo], name: str) -> None:
    if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_EXTRACTED_BYTES:
        raise InputError(
            f"{name} contains more than {MAX_FILES:,} files or {MAX_EXTRACTED_BYTES // 2**30} GB. "
            "Extract it, and give the directory of one study."
        )
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise InputError(f"{name} is encrypted. Extract it with its password, and give the directory.")
    if len({member.filename for member in members}) < len(members):
        raise InputError(f"{name} contains several files with one name, so images would be lost. Export it again.")
