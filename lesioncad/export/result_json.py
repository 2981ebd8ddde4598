"""Encoding and reading of `result.json`, and reading of its segmentation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lesioncad.errors import InputError
from lesioncad.export.bundle import GENERATOR_NAME, RESULT_FILE, SEGMENTATION_FILE, ExportBundle
from lesioncad.export.input_digest import INPUT_DIGEST_KEY
from lesioncad.images.study import IDENTIFYING_AGE_YEARS
from lesioncad.images.volume import Mask, Volume
from lesioncad.report.free_text import FreeText
from lesioncad.unknown_keys import find_unknown_keys

RESULT_FORMAT_VERSION = 1
JsonObject = dict[str, Any]

_TECHNICAL_STUDY_KEYS = {"modality", "series_number", "slice_thickness_mm", "input_notes", "overrides"}
# Paths often contain the patient's name, and mean nothing on another machine. Birth date and sex only verify a prior.
_UNSTORED_STUDY_KEYS = {
    "images",
    "dicom_files",
    "patient_birth_date",
    "patient_sex",
    "patient_age_years",
    "frame_of_reference_uid",
}


def encode_result_json(bundle: ExportBundle, include_identifiers: bool) -> bytes:
    record = {
        "format_version": RESULT_FORMAT_VERSION,
        "generator": GENERATOR_NAME,
        "task": bundle.task,
        "method": bundle.method,
        INPUT_DIGEST_KEY: bundle.input_digest,
        "study": bundle.study,
        "prior_study": bundle.prior_study,
        "provisional": bundle.provisional,
        "signature": bundle.signature,
        "impression": bundle.full_impression,
        "free_text": bundle.free_text,
        **bundle.details,
        "lesions": [lesion.json_record for lesion in bundle.lesions],
        "models": bundle.cards,
    }
    builtins = msgspec.to_builtins(record, builtin_types=(date, datetime), enc_hook=np.generic.item)
    return msgspec.json.format(msgspec.json.encode(_sanitise_value(builtins, include_identifiers))) + b"\n"


def _sanitise_value(value: Any, include_identifiers: bool, key: object = None) -> Any:
    """Return `value` without what must not be stored. It recurses, so that no new field can leak a study or date."""
    if isinstance(value, dict):
        if key in ("study", "prior_study"):
            stored_keys = value.keys() - _UNSTORED_STUDY_KEYS if include_identifiers else _TECHNICAL_STUDY_KEYS
            value = {name: item for name, item in value.items() if name in stored_keys}
        return {name: _sanitise_value(item, include_identifiers, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_sanitise_value(item, include_identifiers) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # A file's name need not be valid Unicode.
    if key == "age_years" and not include_identifiers and (value or 0) >= IDENTIFYING_AGE_YEARS:
        return None
    return None if isinstance(value, date) and not include_identifiers else value


def read_result_json(result_directory: str | PathLike[str]) -> JsonObject:
    """Return a case's `result.json` as built-in types."""
    with open_result_json(result_directory) as record:
        return record


@contextmanager
def open_result_json(result_directory: str | PathLike[str], expected_task: str | None = None) -> Iterator[JsonObject]:
    """Yield the record of a case. A missing or mistyped key in the block is reported as a corrupt file."""
    path = Path(result_directory) / RESULT_FILE
    if not path.is_file():
        raise InputError(f"{result_directory} contains no {RESULT_FILE}. Choose a directory that LesionCAD wrote.")
    try:
        record = msgspec.json.decode(path.read_bytes(), type=JsonObject)
        if record["format_version"] > RESULT_FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer LesionCAD. Update LesionCAD.")
        if expected_task not in (None, record["task"]):
            raise InputError(f"{path} is a {record['task']} result. Choose a {expected_task} result.")
        yield record
    except (msgspec.MsgspecError, KeyError, TypeError) as error:
        raise InputError(f"{path} is corrupt ({error}). Analyse the scan again.") from error


def decode_review[Review](record: JsonObject, review_type: type[Review]) -> Review:
    """Decode the stored review. An unknown non-null key is rejected, since dropping it could change the advice."""
    review = msgspec.convert(record["review"], review_type, str_keys=True)
    for key in find_unknown_keys(record["review"], review):
        if key.value is not None:
            raise InputError(
                f"The review in {RESULT_FILE} has the unknown key {key.name!r}. "
                "Update LesionCAD or, if the file was edited, correct the key."
            )
    return review


def decode_free_text(record: JsonObject) -> FreeText:
    return msgspec.convert(record.get("free_text", {}), FreeText)


def read_label_map(result_directory: str | PathLike[str], file_name: str = SEGMENTATION_FILE) -> Volume:
    from lesioncad.io.volume_files import read_volume_file  # Only reading needs SimpleITK.

    return read_volume_file(Path(result_directory) / file_name)


def extract_label_masks(label_map: Volume, requested_labels: Sequence[int]) -> tuple[Mask, ...]:
    """Return a cropped mask for each of `requested_labels`, in one pass over `label_map`."""
    from scipy.ndimage import find_objects

    boxes = dict(enumerate(find_objects(label_map.voxels_kji), 1))
    if missing_labels := [label for label in requested_labels if not boxes.get(label)]:
        raise InputError(
            f"{SEGMENTATION_FILE} lacks label {missing_labels[0]} of {RESULT_FILE}. Analyse the scan again."
        )
    crops = {label: label_map.crop_to_box(boxes[label]) for label in requested_labels}
    return tuple(crop.replace_voxels(crop.voxels_kji == label) for label, crop in crops.items())
