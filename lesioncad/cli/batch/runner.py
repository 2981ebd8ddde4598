"""Execution of one batch item in a worker."""

import hashlib
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from lesioncad.cli.batch.fingerprint import compute_case_fingerprint
from lesioncad.cli.batch.manifest import BatchItem
from lesioncad.cli.batch.scan_identity import is_result_of_input
from lesioncad.cli.case_options import FINGERPRINT_FILE, CaseOptions
from lesioncad.errors import InputError, SeriesSelectionError
from lesioncad.export.atomic_write import commit_files, stage_files
from lesioncad.export.bundle import RESULT_FILE, SEGMENTATION_FILE
from lesioncad.export.existing_result import find_result_json, get_result_files, has_review
from lesioncad.export.writer import DicomExportError, format_error
from lesioncad.progress import ignore_progress

_EXTERNAL_REVIEW_MESSAGE = (
    "Reviewed outside the batch, so the row's options were not applied. Rename its directory to redo it."
)


class BatchStatus(StrEnum):
    DONE = "done"
    FAILED = "failed"
    NOT_RUN = "not run"


class BatchOutcome(NamedTuple):
    status: BatchStatus
    message: str = ""
    reused: bool = False
    has_result: bool = False
    """Also true for a case that failed only in its DICOM export."""


def run_batch_item(item: BatchItem, software_fingerprint: str) -> BatchOutcome:
    """Analyse a case, unless its directory has the result of the same inputs or a review of its scan. Never raises."""
    try:
        if item.options is None:
            raise InputError(item.validation_error)
        return _run_case(item.options, compute_case_fingerprint(item.options, software_fingerprint))
    except Exception as error:
        with suppress(OSError):
            if item.output_directory:
                mark_result_outdated(item.output_directory)
        remedy = "\nSelect it in the column series." if isinstance(error, SeriesSelectionError) else ""
        return BatchOutcome(BatchStatus.FAILED, format_error(error) + remedy)


def _run_case(options: CaseOptions, fingerprint: str) -> BatchOutcome:
    directory = options.output_directory
    if _is_finished(directory, fingerprint):
        return BatchOutcome(BatchStatus.DONE, reused=True, has_result=True)
    if _has_external_review(directory) and is_result_of_input(directory, options):
        return BatchOutcome(BatchStatus.DONE, _EXTERNAL_REVIEW_MESSAGE, reused=True, has_result=True)
    reading = options.create_reading(ignore_progress)
    directory.mkdir(exist_ok=True)
    # An empty fingerprint marks the result as the batch's own and unfinished, in case the worker is killed.
    (directory / FINGERPRINT_FILE).write_text("")
    try:
        options.save_reading(reading)
    except DicomExportError as error:
        _write_fingerprint(directory, "failed")
        return BatchOutcome(BatchStatus.FAILED, str(error), has_result=True)
    _write_fingerprint(directory, fingerprint)
    return BatchOutcome(BatchStatus.DONE, has_result=True)


def mark_result_outdated(result_directory: Path) -> None:
    """Back up the result of a failed row's earlier run. A review stays, to be found once the row is corrected."""
    files = get_result_files(result_directory)
    if (result_directory / RESULT_FILE).exists() and not _has_external_review(result_directory):
        with stage_files(files) as empty_set:
            commit_files(empty_set, files, back_up=True)


def _compute_result_digest(directory: Path) -> str:
    return hashlib.sha256((directory / RESULT_FILE).read_bytes()).hexdigest()


def _write_fingerprint(directory: Path, fingerprint: str) -> None:
    (directory / FINGERPRINT_FILE).write_text(f"{fingerprint} {_compute_result_digest(directory)}")


def _read_fingerprint(directory: Path) -> str | None:
    """Return None unless the batch wrote the current `result.json`. A fingerprint without a digest counts as its."""
    try:
        fingerprint, _, digest = (directory / FINGERPRINT_FILE).read_text("ascii", "replace").partition(" ")
        return fingerprint if digest in ("", _compute_result_digest(directory)) else None
    except FileNotFoundError:
        return None


def _is_finished(directory: Path, fingerprint: str) -> bool:
    return (
        bool(find_result_json(directory))
        and _read_fingerprint(directory) == fingerprint
        and (directory / SEGMENTATION_FILE).exists()
    )


def _has_external_review(directory: Path) -> bool:
    record = find_result_json(directory)
    return bool(record and _read_fingerprint(directory) is None and has_review(record))
