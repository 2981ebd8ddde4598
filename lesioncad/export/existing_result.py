"""Inspection of an existing result directory for the reader's work and for patient identifiers."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lesioncad.errors import InputError
from lesioncad.export.atomic_write import FileSet
from lesioncad.export.backups import list_backup_directories
from lesioncad.export.bundle import (
    ANATOMY_FILES,
    DICOM_FILES,
    DICOM_SEG_FILE,
    DICOM_SR_FILE,
    LESION_TABLE_FILE,
    PDF_REPORT_FILE,
    REPORT_FILE,
    RESULT_FILE,
    SEGMENTATION_FILE,
    number_file_name,
)
from lesioncad.export.input_digest import INPUT_DIGEST_KEY
from lesioncad.export.result_json import JsonObject, read_result_json

# A batch of LesionCAD 0.1.0 gave this name to the result.json of a case that it then failed to redo.
_OUTDATED_RESULT_FILE = "result.outdated.json"
_IMAGE_FILE_NAMES = (SEGMENTATION_FILE, DICOM_SEG_FILE, DICOM_SR_FILE)
_KEYS_WITH_DEFAULT_VALUES = {"guideline", "volume_formula"}
_FILE_NAMES = (
    *ANATOMY_FILES,
    SEGMENTATION_FILE,
    REPORT_FILE,
    LESION_TABLE_FILE,
    PDF_REPORT_FILE,
    *DICOM_FILES,
    _OUTDATED_RESULT_FILE,
    RESULT_FILE,
)


def get_result_files(directory: Path, image_numbers: Iterable[int] = ()) -> FileSet:
    """The numbered files are those in `directory`, and those of `image_numbers` that are yet to be written."""
    numbered_names = {number_file_name(name, number) for name in _IMAGE_FILE_NAMES for number in image_numbers}
    for name in _IMAGE_FILE_NAMES:
        paths = directory.glob(number_file_name(name, "*"))
        numbered_names.update(path.name for path in paths if re.sub(r"-\d+\.", ".", path.name) == name)
    return FileSet(directory, (*sorted(numbered_names), *_FILE_NAMES))


def find_result_json(directory: Path) -> JsonObject | None:
    """Return the record, or None if `result.json` is missing, corrupt or of a newer format."""
    try:
        return read_result_json(directory)
    except InputError:
        return None


def has_review(record: JsonObject) -> bool:
    return bool(
        not record["provisional"]
        or record["reader_changes"]
        or any(_has_values(record.get(key)) for key in ("review", "free_text"))
    )


def is_superseded(existing: FileSet, staged: FileSet, identified_study: JsonObject) -> bool:
    """Return whether `staged` has the scan, segmentation, prior scan and all reader's inputs of `existing`.

    `identified_study` is the staged case's `study` with its identification, which the staged record may omit.
    """
    old, new = find_result_json(existing.directory), read_result_json(staged.directory)
    if old is None or not _is_unedited_draft(existing) or old["study"] not in (new["study"], identified_study):
        return False
    if INPUT_DIGEST_KEY in old:
        may_be_same_scan = old[INPUT_DIGEST_KEY] == new[INPUT_DIGEST_KEY]
    else:  # Empty segmentations of different scans can be identical, and so can their file names.
        may_be_same_scan = old["lesions"] or old["study"].get("series_uid")
    old_segmentations = {line for line in existing.compute_checksums() if line.endswith(".seg.nrrd")}
    return bool(
        may_be_same_scan
        and old_segmentations
        and old_segmentations <= staged.compute_checksums()
        and old["task"] == new["task"]
        and old["prior_study"] in (None, new["prior_study"])
        and set(old["reader_changes"]) <= set(new["reader_changes"])
        and _is_subset(old["review"], new["review"])
        and _is_subset(old.get("free_text"), new["free_text"])
    )


def is_identified(directory: Path) -> bool:
    """Return whether the result files in `directory` may name a patient. Without a readable record, they may."""
    names = {path.name for path in get_result_files(directory).list_files()}
    if not names:
        return False
    record = find_result_json(directory)
    return record is None or "patient_id" in record["study"] or any(name.endswith(".dcm") for name in names)


def validate_result_deidentified(directory: Path) -> None:
    if is_identified(directory):
        raise InputError(
            f"{directory} contains a result that may identify a patient, and it would remain beside the "
            "de-identified files. Choose another output directory."
        )


def validate_deidentified_export(directory: Path) -> None:
    """Raise InputError if `directory` contains identified files that no new result can supersede."""
    for backup_directory in list_backup_directories(directory):
        validate_result_deidentified(backup_directory)
    if not _is_unedited_draft(get_result_files(directory)):
        validate_result_deidentified(directory)


def _is_unedited_draft(files: FileSet) -> bool:
    record = find_result_json(files.directory)
    return bool(record and not files.is_modified() and record["provisional"])


def _has_values(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_has_values(item) for key, item in value.items() if key not in _KEYS_WITH_DEFAULT_VALUES)
    return any(map(_has_values, value)) if isinstance(value, list) else bool(value)


def _is_subset(old: Any, new: Any, key: str | None = None) -> bool:
    """Return whether every input of the review `old` is in `new`. False is an answer, except for `confirmed`."""
    if isinstance(old, dict):
        new_values = new if isinstance(new, dict) else {}
        return all(_is_subset(value, new_values.get(name), name) for name, value in old.items())
    return bool(old is None or old == new or old == [None] * 3 or (key == "confirmed" and not old))
