"""The source DICOM series of a case, and the label map in that series' pixel order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from highdicom import PatientSexValues, PixelMeasuresSequence, PlaneOrientationSequence
from numpy.typing import NDArray
from pydicom.dataset import Dataset
from pydicom.valuerep import DA, TM

from lesioncad.errors import InputError
from lesioncad.images.grid import Grid
from lesioncad.images.study import Study
from lesioncad.images.volume import Volume
from lesioncad.io.dicom.header import DicomSlice, parse_slices, read_dicom_dataset

# They may be empty but must be present; de-identification often removes them.
_REQUIRED_EVEN_IF_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
# De-identification also leaves placeholders here, such as 00000000, that highdicom rejects.
_PARSERS: dict[str, Callable[[Any], object]] = {
    "PatientBirthDate": DA,
    "StudyDate": DA,
    "StudyTime": TM,
    "PatientSex": PatientSexValues,
}
_REQUIRED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_TOLERANCE_VOXELS = 0.25
_GEOMETRY_MISMATCH_MESSAGE = (
    "The segmentation does not lie on the pixels of the source series: the volume was resampled, cropped or moved "
    "after loading. Analyse the series as it was loaded, or export without DICOM."
)


@dataclass(frozen=True)
class DicomSource:
    headers: list[Dataset]
    labels: NDArray[Any]
    """Indexed as the source's images or frames, their rows and their columns."""


def read_dicom_source(study: Study, label_map: Volume) -> DicomSource:
    if study.series_uid and not study.dicom_files:
        raise InputError(
            "The source is not DICOM any more: the volume was cropped, resampled or transformed, so it no longer lies "
            "on its DICOM images. Analyse the series as it was loaded, or export without DICOM."
        )
    if not study.dicom_files:
        raise InputError(
            "The source is not DICOM, so a DICOM segmentation has no images to refer to. "
            "Load the original DICOM series, or export without DICOM."
        )
    headers = {file: _read_header(file, study) for file in map(Path, study.dicom_files)}
    first = next(iter(headers.values()))
    if not study.images:
        return DicomSource([first], _map_labels_to_ultrasound(first, label_map))
    _validate_attributes(first, "FrameOfReferenceUID")
    slices = [dicom_slice for file, header in headers.items() for dicom_slice in parse_slices(file, header)]
    source_labels = np.stack([_map_labels_to_slice(dicom_slice, label_map) for dicom_slice in slices])
    if np.count_nonzero(source_labels) != np.count_nonzero(label_map.voxels_kji):
        raise InputError(_GEOMETRY_MISMATCH_MESSAGE)
    _write_measured_geometry(slices, study.slice_thickness_mm)
    return DicomSource(list(headers.values()), source_labels)


def _write_measured_geometry(slices: Sequence[DicomSlice], study_thickness_mm: float | None) -> None:
    """Give every header the first slice's orientation and pixel spacing, and the measured spacing between slices.

    highdicom requires identical orientations, and copies SpacingBetweenSlices, which scanners also use for the table
    feed or write with a sign. Readers compute volumes from that attribute.
    """
    _, _, row_mm, column_mm, *cosines = slices[0].plane_geometry
    offsets_mm = np.array([dicom_slice.position_lps_mm for dicom_slice in slices]) @ np.cross(cosines[:3], cosines[3:])
    spacing_mm = round(float(np.ptp(offsets_mm)) / max(len(slices) - 1, 1), 6) or None
    thickness_mm = slices[0].thickness_mm or study_thickness_mm or spacing_mm
    macros = {
        "PlaneOrientationSequence": PlaneOrientationSequence("PATIENT", cosines),
        "PixelMeasuresSequence": PixelMeasuresSequence((row_mm, column_mm), thickness_mm, spacing_mm),
    }
    for header in {dicom_slice.file: dicom_slice.header for dicom_slice in slices}.values():
        for keyword, macro in macros.items():
            if "PerFrameFunctionalGroupsSequence" not in header:
                header.update(macro[0])
                continue
            for frame_groups in header.PerFrameFunctionalGroupsSequence:
                frame_groups.pop(keyword, None)
            header.SharedFunctionalGroupsSequence = header.get("SharedFunctionalGroupsSequence") or [Dataset()]
            setattr(header.SharedFunctionalGroupsSequence[0], keyword, macro)


def _read_header(file: Path, study: Study) -> Dataset:
    header = read_dicom_dataset(file) if file.is_file() else None
    if header is not None:
        _validate_attributes(header, *_REQUIRED_UIDS)
    if header is None or header.SeriesInstanceUID != study.series_uid:
        raise InputError("The source's DICOM files were moved or replaced after loading. Load the series again.")
    # highdicom 0.27 rejects valid multi-valued character sets. pydicom still decodes with the one that it read.
    header.pop("SpecificCharacterSet", None)
    for keyword in _REQUIRED_EVEN_IF_EMPTY:
        header.setdefault(keyword, None)
    for keyword, parse in _PARSERS.items():
        try:
            parse(header.get(keyword) or None)
        except ValueError:
            setattr(header, keyword, None)
    return header


def _validate_attributes(header: Dataset, *keywords: str) -> None:
    if missing_keywords := [keyword for keyword in keywords if not header.get(keyword)]:
        raise InputError(
            f"The source has no {missing_keywords[0]}, so a DICOM object cannot refer to it. "
            "De-identify it with its UIDs replaced instead of removed, or export without DICOM."
        )


def _map_labels_to_ultrasound(header: Dataset, labels: Volume) -> NDArray[Any]:
    """Return the labels in screen order, since an ultrasound image has no patient coordinates."""
    if len(labels.voxels_kji) > 1 or int(header.get("NumberOfFrames") or 1) > 1:
        raise InputError(
            "DICOM export needs a single ultrasound image, and this is a cine. "
            "Analyse a still image of the nodule, or export without DICOM."
        )
    if labels.voxels_kji.shape[1:] != (header.Rows, header.Columns):
        raise InputError(_GEOMETRY_MISMATCH_MESSAGE)
    return labels.to_canonical_orientation().voxels_kji.copy()


def _map_labels_to_slice(dicom_slice: DicomSlice, labels: Volume) -> NDArray[Any]:
    """Return the labels on the pixels of `dicom_slice`, for any voxel order of `labels`."""
    rows, columns, row_mm, column_mm, *cosines = dicom_slice.plane_geometry
    shape = int(rows), int(columns)
    steps_mm = np.reshape(cosines, (2, 3))[::-1] * [[row_mm], [column_mm]]
    corners_px = np.array([[0, 0], [shape[0] - 1, 0], [0, shape[1] - 1]])
    corners_kji = labels.grid.map_lps_to_kji(dicom_slice.position_lps_mm + corners_px @ steps_mm)
    first = np.rint(corners_kji[0]).astype(int)
    steps = np.rint(labels.grid.map_lps_to_kji(dicom_slice.position_lps_mm + steps_mm) - corners_kji[0]).astype(int)
    if not _is_on_grid(labels.grid, first + corners_px @ steps, corners_kji) or np.any(np.abs(steps).sum(axis=1) != 1):
        raise InputError(_GEOMETRY_MISMATCH_MESSAGE)
    row_axis, column_axis = np.abs(steps).argmax(axis=1)
    slice_axis = 3 - row_axis - column_axis
    plane = labels.voxels_kji.transpose(slice_axis, row_axis, column_axis)[
        first[slice_axis], :: steps[0, row_axis], :: steps[1, column_axis]
    ]
    if plane.shape != shape:
        raise InputError(_GEOMETRY_MISMATCH_MESSAGE)
    return np.asarray(plane)


def _is_on_grid(grid: Grid, voxels_kji: NDArray[Any], corners_kji: NDArray[Any]) -> bool:
    is_inside = np.all((voxels_kji >= 0) & (voxels_kji < grid.shape_kji))
    return bool(is_inside and np.abs(voxels_kji - corners_kji).max() <= _TOLERANCE_VOXELS)
