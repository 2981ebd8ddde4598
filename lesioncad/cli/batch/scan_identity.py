"""Verification that a saved result was made from the scan that a batch row names."""

from pathlib import Path

import lesioncad
from lesioncad.cli.case_options import CaseOptions, CtCaseOptions
from lesioncad.errors import InputError
from lesioncad.export.input_digest import INPUT_DIGEST_KEY, compute_input_digest
from lesioncad.export.result_json import JsonObject, read_result_json
from lesioncad.images.volume import Volume


def is_result_of_input(result_directory: Path, options: CaseOptions) -> bool:
    """Return True only if the result is verified to be of `options.input_path`.

    Raise InputError if that input is unreadable, which is no evidence of another scan.
    """
    record = read_result_json(result_directory)
    if record["task"] != options.task:
        return False
    if isinstance(options, CtCaseOptions):
        return _is_result_of_ct(result_directory, record, options.read_input_ct())
    return _is_result_of_exam(result_directory, options.input_path)


def _is_result_of_ct(result_directory: Path, record: JsonObject, ct: Volume) -> bool:
    try:
        (lesioncad.load_chest if record["task"] == "nodule" else lesioncad.load_liver)(result_directory, ct)
    except InputError:  # The grid, the series UID or a segment's mean attenuation differs.
        return False
    if saved_digest := record.get(INPUT_DIGEST_KEY):
        return bool(saved_digest == compute_input_digest(ct))
    # Without a digest, an equal grid is no evidence: loading must have compared an attenuation or a UID.
    segments = [*record["lesions"], record.get("liver", {})]
    has_attenuation = any(segment.get("mean_hu") is not None for segment in segments)
    return has_attenuation or bool(ct.study.series_uid and record["study"].get("series_uid"))


def _is_result_of_exam(result_directory: Path, input_path: Path) -> bool:
    """A reader may have added images to the exam, so the input need contain only one of the saved ones."""
    from lesioncad.export.thyroid_loading import contains_saved_image
    from lesioncad.io.ultrasound_exam import read_ultrasound_exam

    images = read_ultrasound_exam(input_path)
    try:
        return contains_saved_image(result_directory, images)
    except InputError:
        return False
