"""Reading a DICOM Segmentation: binary, fractional or a label map."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray
from lesioncad.images.imported import ImportedSegment, split_label_values
from lesioncad.images.limits import validate_voxel_count
from lesioncad.images.patient_identity import find_patient_conflict
from lesioncad.images.volume import Volume, crop_to_bounding_box
from lesioncad.io.dicom import header as headers
from lesioncad.io.dicom.decoding import decode_frames
from lesioncad.io.dicom.header import DicomSlice
from lesioncad.io.dicom.stacks import SAME_POSITION_MM, compute_offsets_mm

_POSITION_TOLERANCE_VOXELS = 0.25


def read_dicom_segments(file: Path, ct: Volume) -> list[ImportedSegment]:
    """Raise InputError if the file is no DICOM SEG, or is of another patient, study or frame of reference than `ct`."""
    try:
        with headers.suppress_dicom_warnings():
            dataset = headers.read_dicom_dataset(file, with_pixels=True)
            if dataset is None or dataset.get("Modality") != "SEG":
                raise InputError(f"{file.name} is no segmentation. Give a DICOM SEG, NRRD, NIfTI or MetaImage file.")
            study = headers.parse_study_header(dataset)
            if find_patient_conflict(study, ct.study) or len({study.study_uid, ct.study.study_uid} - {None}) > 1:
                raise InputError(f"{file.name} is of another patient or study. Give this scan's segmentation.")
            if len({study.frame_of_reference_uid, ct.study.frame_of_reference_uid} - {None}) > 1:
                raise InputError(
                    f"{file.name} has another FrameOfReferenceUID than the scan, so their coordinates may differ. "
                    "Give the series that it was made on."
                )
            return _decode_segments(file, dataset, ct)
    except (InputError, MemoryError, OSError):
        raise
    except Exception as error:  # A corrupt file can raise nearly anything inside pydicom.
        raise headers.create_corrupt_file_error(file) from error


def _decode_segments(file: Path, dataset: Dataset, ct: Volume) -> list[ImportedSegment]:
    frames = headers.parse_slices(file, dataset)
    validate_voxel_count((len(frames), *frames[0].shape_ji), file.name)
    matrix = _compute_ijk_to_lps(dataset, frames, ct)
    pixels = list(decode_frames(dataset, range(len(dataset.PerFrameFunctionalGroupsSequence)), file.name))
    names = {int(item.SegmentNumber): _get_segment_name(item) for item in dataset.SegmentSequence}
    if dataset.SegmentationType == "LABELMAP":
        masks = split_label_values(_stack_frames(frames, pixels, matrix), file.name)
    else:
        threshold = int(dataset.MaximumFractionalValue) / 2 if dataset.SegmentationType == "FRACTIONAL" else 0
        frames_by_number = defaultdict(list)
        for frame in frames:
            frame_groups = dataset.PerFrameFunctionalGroupsSequence[frame.frame_index]
            identification = _get_macro(dataset, frame_groups, "SegmentIdentificationSequence")
            frames_by_number[int(identification.ReferencedSegmentNumber)].append(frame)
        volumes = ((number, _stack_frames(each, pixels, matrix)) for number, each in sorted(frames_by_number.items()))
        masks = {
            number: crop_to_bounding_box(volume.replace_voxels(volume.voxels_kji > threshold))
            for number, volume in volumes
        }
    return [ImportedSegment(number, names[number], mask) for number, mask in masks.items() if mask.voxels_kji.size]


def _get_macro(dataset: Dataset, frame_groups: Dataset, keyword: str) -> Any:
    return (frame_groups.get(keyword) or dataset.SharedFunctionalGroupsSequence[0].get(keyword))[0]


def _get_segment_name(item: Dataset) -> str:
    return str(item.get("SegmentLabel") or item.SegmentedPropertyTypeCodeSequence[0].CodeMeaning)


def _compute_ijk_to_lps(dataset: Dataset, frames: list[DicomSlice], ct: Volume) -> FloatArray:
    """Return a matrix whose slices include every frame.

    Empty frames are usually omitted, so the gaps between frames need not show the spacing, and some writers declare
    the slice thickness instead. The scan's own step is therefore preferred where the frames lie on its slices.
    """
    _, _, row_spacing_mm, column_spacing_mm, *cosines = frames[0].plane_geometry
    normal, positions_mm = frames[0].normal_lps, np.array([frame.position_lps_mm for frame in frames])
    gaps_mm = np.diff(np.sort(compute_offsets_mm(frames)))
    min_gap_mm = gaps_mm[gaps_mm > SAME_POSITION_MM].min(initial=np.inf)
    measures = _get_macro(dataset, dataset.PerFrameFunctionalGroupsSequence[0], "PixelMeasuresSequence")
    declared_mm = abs(float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0))
    scan_step_mm = max(ct.grid.steps_kji_lps_mm, key=lambda step: abs(step @ normal) / np.linalg.norm(step))
    steps_mm = [scan_step_mm, *(normal * gap_mm for gap_mm in (declared_mm, min_gap_mm) if 0 < gap_mm < np.inf)]
    if declared_mm > 1.5 * abs(scan_step_mm @ normal) and min_gap_mm > 0.98 * declared_mm:
        del steps_mm[0]  # The segmentation is coarser than the scan.
    for step_mm in steps_mm:
        axes_mm = np.vstack([np.reshape(cosines, (2, 3)) * [[column_spacing_mm], [row_spacing_mm]], step_mm]).T
        ijk = (positions_mm - positions_mm[0]) @ np.linalg.inv(axes_mm).T
        if np.abs(ijk - ijk.round() * [0, 0, 1]).max() <= _POSITION_TOLERANCE_VOXELS:
            return np.vstack([np.column_stack([axes_mm, positions_mm[0]]), [0, 0, 0, 1]])
    raise InputError(f"The frames of {frames[0].file.name} form no regular stack. Save the segmentation as NRRD.")


def _stack_frames(frames: list[DicomSlice], pixels: list[NDArray[Any]], matrix: FloatArray) -> Volume:
    indices = np.rint([np.linalg.solve(matrix, [*frame.position_lps_mm, 1])[2] for frame in frames]).astype(int)
    shape_kji = (int(np.ptp(indices)) + 1, *frames[0].shape_ji)
    validate_voxel_count(shape_kji, frames[0].file.name)
    voxels = np.zeros(shape_kji, pixels[0].dtype)
    for k, frame in zip(indices - indices.min(), frames, strict=True):
        voxels[k] = pixels[frame.frame_index]
    origin_shift = np.eye(4)
    origin_shift[2, 3] = indices.min()
    return Volume(voxels, matrix @ origin_shift)
