"""The spacing of a stack's slices: regular, deliberately variable, or with slices missing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.errors import InputError
from lesioncad.images.grid import BoolArray, FloatArray
from lesioncad.images.limits import validate_voxel_count
from lesioncad.io.dicom.header import DicomSlice

POSITION_TOLERANCE_MM = 0.11
"""Some scanners write positions to a tenth of a millimetre."""
_MIN_SECTION_GAP_COUNT = 3
_MAX_JUNCTION_GAP_RATIO = 1.6


def has_variable_spacing(slices: Sequence[DicomSlice], offsets_mm: FloatArray, name: str) -> bool:
    """Return whether the sorted `slices` need resampling. Raise InputError for a gap that no protocol explains."""
    gaps_mm = np.diff(offsets_mm)
    median_gap_mm = float(np.quantile(gaps_mm, 0.5, method="lower"))
    if _are_equal_gaps(gaps_mm, median_gap_mm).all():
        return False
    is_unexplained = (gaps_mm > median_gap_mm) & ~_are_equal_gaps(gaps_mm, median_gap_mm)
    is_unexplained &= ~_find_intended_gaps(slices, gaps_mm, median_gap_mm)
    if not is_unexplained.any():
        return True
    index, gap_ratios = is_unexplained.argmax(), gaps_mm[is_unexplained] / median_gap_mm
    gap_text = f"{gaps_mm[index]:.3g} mm instead of {median_gap_mm:.3g} mm at position {offsets_mm[index]:.1f}"
    if np.allclose(gap_ratios, np.maximum(gap_ratios.round(), 2), atol=0.2):
        missing_count = int(np.sum(gap_ratios.round() - 1))
        raise InputError(
            f"{name} is missing {missing_count} of its slices: a gap of {gap_text}. Copy the whole series again."
        )
    raise InputError(f"The slices of {name} are unevenly spaced: {gap_text}. Export one even reconstruction.")


def compute_regular_offsets_mm(offsets_mm: FloatArray) -> FloatArray:
    """Return equally spaced offsets that coincide with the slices of the finest section."""
    gaps_mm = np.diff(offsets_mm)
    gap_counts = np.array([np.count_nonzero(_are_equal_gaps(gaps_mm, gap_mm)) for gap_mm in gaps_mm.tolist()])
    finest_gap_mm = float(gaps_mm[gap_counts >= min(_MIN_SECTION_GAP_COUNT, gap_counts.max())].min())
    is_finest = _are_equal_gaps(gaps_mm, finest_gap_mm)
    step_mm, anchor_mm = gaps_mm[is_finest].mean(), offsets_mm[is_finest.argmax()]
    first, last = (offsets_mm[[0, -1]] - anchor_mm) / step_mm
    return np.asarray(anchor_mm + step_mm * np.arange(np.ceil(first - 0.1), np.floor(last + 0.1) + 1))


def interpolate_slices(
    voxels_kji: NDArray[Any], offsets_mm: FloatArray, new_offsets_mm: FloatArray, name: str
) -> NDArray[Any]:
    """Return the slices at `new_offsets_mm`, interpolated linearly, in the same data type."""
    shape_kji = (len(new_offsets_mm), *voxels_kji.shape[1:])
    validate_voxel_count(shape_kji, name)
    result = np.empty(shape_kji, voxels_kji.dtype)
    for plane, k in zip(result, np.interp(new_offsets_mm, offsets_mm, np.arange(len(offsets_mm))), strict=True):
        weight = np.float32(k % 1)
        values = voxels_kji[int(k)] * (1 - weight) + voxels_kji[int(np.ceil(k))] * weight
        plane[...] = values if result.dtype.kind == "f" else np.rint(values)
    return result


def _are_equal_gaps(gaps_mm: FloatArray, gap_mm: float) -> BoolArray:
    return np.asarray(np.abs(gaps_mm - gap_mm) <= np.clip(POSITION_TOLERANCE_MM, 0.02 * gap_mm, 0.5 * gap_mm))


def _find_intended_gaps(slices: Sequence[DicomSlice], gaps_mm: FloatArray, median_gap_mm: float) -> BoolArray:
    """Return the gaps that join two acquisitions, or that skip no image number and suit the slices around them.

    A gap suits them if their thickness covers it, or if it is no wider than an adjacent evenly spaced section's.
    """
    thicknesses_mm = np.array([each.thickness_mm or 0 for each in slices])
    allowed_gaps_mm = np.maximum(thicknesses_mm[:-1], thicknesses_mm[1:])
    for start in range(len(gaps_mm) - _MIN_SECTION_GAP_COUNT + 1):
        if _are_equal_gaps(gaps_mm[start : start + _MIN_SECTION_GAP_COUNT], gaps_mm[start]).all():
            section = allowed_gaps_mm[max(start - 1, 0) : start + _MIN_SECTION_GAP_COUNT + 1]
            np.maximum(section, gaps_mm[start], out=section)
    skips_number = np.abs(np.diff([each.image_number or 0 for each in slices])) > 1
    phases = np.array([each.phase for each in slices])
    is_junction = (phases[:-1] != phases[1:]) & (
        gaps_mm <= np.maximum(_MAX_JUNCTION_GAP_RATIO * median_gap_mm, allowed_gaps_mm + POSITION_TOLERANCE_MM)
    )
    return np.asarray(is_junction | (~skips_number & (gaps_mm <= allowed_gaps_mm + POSITION_TOLERANCE_MM)))
