"""Grouping DICOM slices into stacks: parallel slices of one size, from one series and one contrast phase."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from pydicom.uid import SecondaryCaptureImageStorage

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray
from lesioncad.images.limits import validate_voxel_count
from lesioncad.io.dicom.header import DicomSlice, find_projection_name
from lesioncad.io.dicom.pixels import read_slice_voxels

SAME_POSITION_MM = 1e-3
_SERIES_KEYWORDS = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID")
_SERIES_KEYWORDS_WITHOUT_UIDS = ("PatientID", "StudyDate", "SeriesNumber", "SeriesDescription")
_PLANE_TOLERANCES = (0, 0, 1e-3, 1e-3, *[5e-3] * 6)
"""For each value of `DicomSlice.plane_geometry`. Direction cosines may be rounded to two decimals."""
_MAX_ACQUISITION_OVERLAP_FRACTION = 0.5
_MAX_COMPARED_SLICE_COUNT = 5
_SOFT_TISSUE_RANGE_HU = (0, 400)
_ENHANCEMENT_PERCENTILES = (50, 75, 90)
_MAX_ENHANCEMENT_DIFFERENCE_HU = 15
_MIN_RUN_LENGTH = 3
_MAX_SUMMARY_PAGE_COUNT = 10
_SUMMARY_PAGE_TEXT = re.compile(r"SECONDARY|SCREEN|SUMMARY|PROTOCOL|REPORT|DOSE (INFO|RECORD)", re.IGNORECASE)


@dataclass(frozen=True)
class SliceStack:
    slices: list[DicomSlice]
    """Sorted along the normal."""
    notes: tuple[str, ...] = ()
    """Report sentences on how the slices were combined."""

    @property
    def is_auxiliary(self) -> bool:
        """Whether this is a projection, bolus tracking at one position, or a vendor's summary pages."""
        header = self.slices[0].header
        if find_projection_name(header) or np.ptp(compute_offsets_mm(self.slices)) < SAME_POSITION_MM:
            return True
        return len(self.slices) <= _MAX_SUMMARY_PAGE_COUNT and bool(
            str(header.get("SOPClassUID")).startswith(SecondaryCaptureImageStorage)
            or header.get("BitsAllocated") == 8
            or _SUMMARY_PAGE_TEXT.search(f"{header.get('ImageType')} {header.get('SeriesDescription')}")
        )


def group_into_stacks(slices: Sequence[DicomSlice]) -> list[SliceStack]:
    """Return the stacks of two or more slices. A second copy of a file is dropped."""
    if stacks := list(_iterate_stacks(slices, _SERIES_KEYWORDS)):
        return stacks
    note = "Each slice has its own SeriesInstanceUID, so the slices were grouped by patient, date and series number."
    return [
        replace(stack, notes=(note, *stack.notes)) for stack in _iterate_stacks(slices, _SERIES_KEYWORDS_WITHOUT_UIDS)
    ]


def compute_offsets_mm(slices: Sequence[DicomSlice]) -> FloatArray:
    """Return the position of each slice along the first slice's normal."""
    positions_mm = np.array([dicom_slice.position_lps_mm for dicom_slice in slices])
    return np.asarray(positions_mm @ slices[0].normal_lps)


def _iterate_stacks(slices: Sequence[DicomSlice], series_keywords: Sequence[str]) -> Iterator[SliceStack]:
    slices_by_series: dict[tuple[str, ...], dict[object, DicomSlice]] = defaultdict(dict)
    for each in slices:
        series_key = tuple(str(each.header.get(keyword)) for keyword in series_keywords)
        slice_key = each.header.get("SOPInstanceUID") or each.file, each.frame_index, each.position_lps_mm
        slices_by_series[series_key][slice_key] = each
    for series_slices in slices_by_series.values():
        for parallel_slices in _group_by_plane_geometry(list(series_slices.values())):
            yield from (stack for stack in _split_into_phases(parallel_slices) if len(stack.slices) > 1)


def _group_by_plane_geometry(slices: list[DicomSlice]) -> Iterator[list[DicomSlice]]:
    """Yield sorted groups of parallel slices of one size, each with its median geometry on every slice."""
    geometries = np.array([each.plane_geometry for each in slices])
    remaining = np.arange(len(slices))
    while remaining.size:
        is_match = np.all(np.abs(geometries[remaining] - geometries[remaining[0]]) <= _PLANE_TOLERANCES, axis=1)
        is_match[0] = True  # NaN equals nothing.
        geometry = tuple(np.median(geometries[remaining[is_match]], axis=0).tolist())
        yield _sort_by_position([replace(slices[index], plane_geometry=geometry) for index in remaining[is_match]])
        remaining = remaining[~is_match]


def _sort_by_position(slices: list[DicomSlice]) -> list[DicomSlice]:
    return [slices[index] for index in np.argsort(compute_offsets_mm(slices), kind="stable")]


def _split_into_phases(slices: list[DicomSlice]) -> list[SliceStack]:
    """Separate acquisitions that cover the same range or differ in enhancement where they overlap; join the others."""
    phases: list[SliceStack] = []
    for acquisition in _split_into_acquisitions(slices):
        for index, phase in enumerate(phases):
            if joined_stack := _join_acquisition(phase, acquisition):
                phases[index] = joined_stack
                break
        else:
            phases.append(SliceStack(acquisition))
    return phases


def _split_into_acquisitions(slices: list[DicomSlice]) -> list[list[DicomSlice]]:
    """Split by the phase attribute or, if the positions are irregular, where the numbered images change direction."""
    slices_by_phase = defaultdict(list)
    for each in slices:
        slices_by_phase[each.phase.zfill(12)].append(each)
    if len(slices_by_phase) > 1 and all(len(phase) > 1 for phase in slices_by_phase.values()):
        return [slices_by_phase[phase] for phase in sorted(slices_by_phase)]
    gaps_mm = np.diff(compute_offsets_mm(slices))
    if len(slices) < 2 * _MIN_RUN_LENGTH or gaps_mm.min() > 0.75 * gaps_mm.max():
        return [slices]
    numbered_slices = sorted(slices, key=lambda each: each.image_number or 0)
    offsets_mm, starts = compute_offsets_mm(numbered_slices), [0]
    directions = np.sign(np.diff(offsets_mm).round(3))
    for index, direction in enumerate(directions):
        if direction != directions[starts[-1]] or direction == 0:
            starts.append(index + 1)
    runs = [numbered_slices[start:stop] for start, stop in pairwise([*starts, len(slices)])]
    if min(map(len, runs)) < _MIN_RUN_LENGTH:
        return [slices]
    return [_sort_by_position([replace(each, phase=str(index)) for each in run]) for index, run in enumerate(runs)]


def _join_acquisition(stack: SliceStack, acquisition: list[DicomSlice]) -> SliceStack | None:
    """Return `stack` extended by `acquisition`, or None if that is another phase. `stack` keeps the overlap."""
    offsets_mm, new_offsets_mm = compute_offsets_mm(stack.slices), compute_offsets_mm(acquisition)
    margin_mm = max(SAME_POSITION_MM, 0.51 * np.diff(new_offsets_mm).min(initial=np.ptp(new_offsets_mm)))

    def find_overlap(values_mm: FloatArray, range_mm: FloatArray) -> list[bool]:
        return [range_mm[0] - margin_mm <= value_mm <= range_mm[-1] + margin_mm for value_mm in values_mm]

    is_overlapping = find_overlap(new_offsets_mm, offsets_mm)
    overlap_fraction = max(np.mean(is_overlapping), np.mean(find_overlap(offsets_mm, new_offsets_mm)))
    if overlap_fraction > _MAX_ACQUISITION_OVERLAP_FRACTION:
        return None
    overlapping_slices = [each for each, is_inside in zip(acquisition, is_overlapping, strict=True) if is_inside]
    if overlapping_slices and not _has_same_enhancement(stack.slices, overlapping_slices):
        return None
    new_slices = [each for each, is_dropped in zip(acquisition, is_overlapping, strict=True) if not is_dropped]
    note = "Overlapping acquisitions were joined, using the earlier one where they overlap. Check the junction."
    notes = tuple(dict.fromkeys((*stack.notes, note))) if any(is_overlapping) else stack.notes
    return SliceStack(_sort_by_position(stack.slices + new_slices), notes)


def _has_same_enhancement(slices: list[DicomSlice], overlapping_slices: list[DicomSlice]) -> bool:
    """Return whether soft tissue has the same attenuation in `overlapping_slices` and in the nearest of `slices`.

    Percentiles are compared, because breathing moves the organs between acquisitions.
    """
    sample = overlapping_slices[:: len(overlapping_slices) // _MAX_COMPARED_SLICE_COUNT + 1]
    offsets_mm = compute_offsets_mm(slices)
    nearest = [slices[int(np.abs(offsets_mm - offset_mm).argmin())] for offset_mm in compute_offsets_mm(sample)]
    try:
        validate_voxel_count((2 * len(sample), *sample[0].shape_ji), sample[0].file.name)
        first_hu, second_hu = read_slice_voxels(nearest), read_slice_voxels(sample)
    except InputError:  # Raised again if this stack is selected; it must not prevent reading another series.
        return False
    low_hu, high_hu = _SOFT_TISSUE_RANGE_HU
    is_tissue = (np.minimum(first_hu, second_hu) >= low_hu) & (np.maximum(first_hu, second_hu) <= high_hu)
    if not is_tissue.any():
        return True
    first_percentiles_hu = np.percentile(first_hu[is_tissue], _ENHANCEMENT_PERCENTILES)
    second_percentiles_hu = np.percentile(second_hu[is_tissue], _ENHANCEMENT_PERCENTILES)
    return bool(np.abs(first_percentiles_hu - second_percentiles_hu).max() <= _MAX_ENHANCEMENT_DIFFERENCE_HU)
