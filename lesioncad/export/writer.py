"""Writing of a result directory, for the panels, the command line and the API."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import override

import msgspec
import numpy as np

from lesioncad import __version__
from lesioncad.errors import InputError
from lesioncad.export.atomic_write import commit_files, stage_files
from lesioncad.export.bundle import (
    DICOM_FILES,
    DICOM_SEG_FILE,
    DICOM_SR_FILE,
    LESION_TABLE_FILE,
    PDF_REPORT_FILE,
    REPORT_FILE,
    RESULT_FILE,
    SEGMENTATION_FILE,
    ExportBundle,
    ExportImage,
    number_file_name,
)
from lesioncad.export.document import build_printed_report
from lesioncad.export.existing_result import (
    get_result_files,
    is_superseded,
    validate_deidentified_export,
    validate_result_deidentified,
)
from lesioncad.export.html import render_html_report
from lesioncad.export.pdf import render_pdf_report
from lesioncad.export.result_json import encode_result_json
from lesioncad.export.seg_nrrd import write_seg_nrrd
from lesioncad.images.grid import Grid
from lesioncad.images.volume import Volume, create_label_map
from lesioncad.io.csv_tables import encode_csv, flatten_lesion_record
from lesioncad.report.history import remove_prior_date

_FIRST_COLUMNS = ("source", "patient_id", "study_date", "lesioncad_version", "label", "name")


class DicomExportError(InputError):
    """The DICOM objects could not be written. All other files were."""

    def __init__(self, message: str, report_path: Path) -> None:
        super().__init__(message, report_path)
        self.message, self.report_path = message, report_path

    @override
    def __str__(self) -> str:
        return self.message


def write_bundle(
    bundle: ExportBundle,
    output_directory: str | PathLike[str],
    *,
    include_identifiers: bool = True,
    write_dicom: bool = False,
) -> Path:
    """Write segmentation, report, table and, last, `result.json`; return the report's path.

    Without `include_identifiers`, no file names the patient, the study, the source, the reader or a date, or has the
    reader's free text. `write_dicom` adds a SEG, a measurement report and the encapsulated PDF; if that fails, the
    other files are written and `DicomExportError` is raised.
    After any other failure, `output_directory` is unchanged. An earlier result moves to a `previous-N` subdirectory
    unless the new one supersedes it.
    """
    if write_dicom and not include_identifiers:
        raise InputError(
            "DICOM objects join the patient's study, so they cannot leave out its identification. "
            "Include the identification, or export without DICOM."
        )
    if not include_identifiers:
        bundle = replace(bundle, impression=remove_prior_date(bundle.impression)).withhold_reader_text()
    label_map = _create_validated_label_map(bundle)
    existing = get_result_files(Path(output_directory), [image.number for image in bundle.other_images])
    report = build_printed_report(bundle, include_identifiers)
    pdf = render_pdf_report(report)
    with stage_files(existing) as staged:
        (staged.directory / REPORT_FILE).write_bytes(render_html_report(report).encode(errors="replace"))
        (staged.directory / PDF_REPORT_FILE).write_bytes(pdf)
        (staged.directory / LESION_TABLE_FILE).write_bytes(_encode_lesion_table(bundle, include_identifiers))
        (staged.directory / RESULT_FILE).write_bytes(encode_result_json(bundle, include_identifiers))
        other_errors = [
            _write_other_image(staged.directory, bundle, image, write_dicom) for image in bundle.other_images
        ]
        write_seg_nrrd(staged.directory / SEGMENTATION_FILE, label_map, bundle.segments)
        for file_name, anatomy in bundle.anatomy.items():
            write_seg_nrrd(
                staged.directory / file_name, _expand_to_grid(anatomy.label_map, bundle.grid), anatomy.segments
            )
        dicom_error = _try_write_dicom(staged.directory, bundle, label_map, pdf) if write_dicom else None
        dicom_error = next(filter(None, (dicom_error, *other_errors)), None)
        identified_study = msgspec.json.decode(encode_result_json(bundle, True))["study"]
        back_up = dicom_error is not None or not is_superseded(existing, staged, identified_study)
        if not include_identifiers:
            validate_deidentified_export(existing.directory)
            if back_up:
                validate_result_deidentified(existing.directory)
        commit_files(staged, existing, back_up=back_up)
    report_path = existing.directory / REPORT_FILE
    if dicom_error:
        message = f"The DICOM export failed; the other files were written. {format_error(dicom_error)}"
        raise DicomExportError(message, report_path) from dicom_error
    return report_path


def format_error(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _write_other_image(
    directory: Path, bundle: ExportBundle, image: ExportImage, write_dicom: bool
) -> Exception | None:
    """Write the numbered files of `image`, and return any DICOM error. Call this before writing the first image's."""
    bundle = replace(bundle, image=image.ultrasound, study=image.study, segments=image.segments)
    label_map = _create_validated_label_map(bundle)
    write_seg_nrrd(directory / number_file_name(SEGMENTATION_FILE, image.number), label_map, image.segments)
    error = _try_write_dicom(directory, bundle, label_map) if write_dicom else None
    for name in (DICOM_SEG_FILE, DICOM_SR_FILE) if write_dicom and not error else ():
        (directory / name).replace(directory / number_file_name(name, image.number))
    return error


def _try_write_dicom(
    directory: Path, bundle: ExportBundle, label_map: Volume, pdf: bytes | None = None
) -> Exception | None:
    """Write all DICOM objects, or none and return the error."""
    try:
        from lesioncad.export.dicom import write_dicom_objects  # highdicom is slow to import.

        write_dicom_objects(directory, bundle, label_map, pdf)
    except Exception as error:  # An unusual header can raise any exception type inside highdicom.
        for name in DICOM_FILES:
            (directory / name).unlink(missing_ok=True)
        return error
    return None


def _create_validated_label_map(bundle: ExportBundle) -> Volume:
    """Return the label map. Raise InputError if lesions overlap: their measurements would not match one layer."""
    label_map = create_label_map(bundle.grid, [(segment.label, segment.mask) for segment in bundle.segments])
    names = {segment.label: segment.name for segment in bundle.segments}
    for lesion in bundle.lesions:
        if (overlapping_labels := np.setdiff1d(label_map.get_masked_values(lesion.mask), [lesion.label])).size:
            raise InputError(
                f"{lesion.name} and {names[overlapping_labels[0]]} overlap. Erase the overlap, or remove one."
            )
    return label_map


def _expand_to_grid(label_map: Volume, grid: Grid) -> Volume:
    """Return a canonical `label_map` on the whole of `grid`, in that grid's own axis order."""
    result = Volume(np.zeros(grid.shape_kji, np.uint8), grid.ijk_to_lps)
    canonical = result.to_canonical_orientation()
    canonical.voxels_kji[canonical.grid.get_covering_box(label_map.grid)] = label_map.voxels_kji
    return result


def _encode_lesion_table(bundle: ExportBundle, include_identifiers: bool) -> bytes:
    study = bundle.study
    identity = {"source": study.source_name, "patient_id": study.patient_id, "study_date": study.study_date}
    common_columns = (identity if include_identifiers else {}) | {
        "lesioncad_version": __version__,
        "provisional": bundle.provisional,
    }
    rows = [
        {**common_columns, "label": lesion.label, "name": lesion.name, **flatten_lesion_record(lesion.table_row)}
        for lesion in (*bundle.lesions, *(segment for image in bundle.other_images for segment in image.segments))
    ]
    return encode_csv(rows, _FIRST_COLUMNS)
