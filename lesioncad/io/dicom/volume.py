"""Assembling a stack of DICOM slices into a volume."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray
from lesioncad.images.limits import validate_voxel_count
from lesioncad.images.volume import Volume
from lesioncad.io.dicom import spacing
from lesioncad.io.dicom.header import DicomSlice, build_study_from_slices, suppress_dicom_warnings
from lesioncad.io.dicom.pixels import read_slice_voxels
from lesioncad.io.dicom.series import find_slice_stack
from lesioncad.io.dicom.stacks import SAME_POSITION_MM, compute_offsets_mm

_NON_HU_RESCALE_TYPE = re.compile(
    r"\b(OD|EDW?|PCT|HU_MOD)\b|Z_?EFF|EFF.*Z|[MU]G ?/? ?(ML|CM|CC)|IODINE|%", re.IGNORECASE
)
"""DICOM's terms for spectral maps, and vendors' spellings. Any other text is left to the check of the values."""


def read_dicom_volume(source: Path, series: str | None) -> Volume:
    """Read one CT series in HU. Raise InputError if slices are missing or corrupt."""
    name = source.name
    with suppress_dicom_warnings():
        stack = find_slice_stack(source, series)
        validate_voxel_count((len(stack.slices), *stack.slices[0].shape_ji), name)
        if _NON_HU_RESCALE_TYPE.search(rescale_type := stack.slices[0].rescale_type):
            raise InputError(f"{name} is a map in {rescale_type!r}, not in HU. Choose a conventional series.")
        slices = _drop_identical_slices(stack.slices, name)
        offsets_mm = compute_offsets_mm(slices)
        study = build_study_from_slices(slices, name).add_notes(*stack.notes)
        if len({each.header.get("SeriesInstanceUID") for each in slices}) > 1:
            study = replace(study, series_uid=None, dicom_files=())
        if not spacing.has_variable_spacing(slices, offsets_mm, name):
            regular_offsets_mm = np.linspace(offsets_mm[0], offsets_mm[-1], len(slices))
            matrix = _compute_ijk_to_lps(slices, regular_offsets_mm, regular_offsets_mm, name)
            return Volume(read_slice_voxels(slices), matrix, study)
        new_offsets_mm, gaps_mm = spacing.compute_regular_offsets_mm(offsets_mm), np.diff(offsets_mm)
        matrix = _compute_ijk_to_lps(slices, offsets_mm, new_offsets_mm, name)
        voxels = spacing.interpolate_slices(read_slice_voxels(slices), offsets_mm, new_offsets_mm, name)
    study = replace(study, dicom_files=(), slice_thickness_mm=study.slice_thickness_mm or float(gaps_mm.max()))
    note = (
        f"The slice spacing varies from {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm, "
        f"so the series was resampled to {new_offsets_mm[1] - new_offsets_mm[0]:.3g} mm."
    )
    return Volume(voxels, matrix, study.add_notes(note))


def _drop_identical_slices(slices: list[DicomSlice], name: str) -> list[DicomSlice]:
    """Return one slice for each position. Raise InputError if two at one position have different values."""
    repeat_indices = np.flatnonzero(np.diff(compute_offsets_mm(slices)) < SAME_POSITION_MM) + 1
    is_identical = (np.array_equal(*read_slice_voxels(slices[k - 1 : k + 1])) for k in repeat_indices)
    if len(repeat_indices) == len(slices) - 1 or not all(is_identical):
        raise InputError(
            f"{name} has different images at the same position ({len(repeat_indices)} of {len(slices)}): "
            "it is 4D, or mixes reconstructions. Export one phase on its own."
        )
    return [slices[k] for k in np.delete(np.arange(len(slices)), repeat_indices)]


def _compute_ijk_to_lps(
    slices: list[DicomSlice], expected_offsets_mm: FloatArray, grid_offsets_mm: FloatArray, name: str
) -> FloatArray:
    """Return the matrix of a grid at `grid_offsets_mm` along the normal. Gantry tilt gives a shear.

    Raise InputError unless the slices lie on one line, at `expected_offsets_mm`.
    """
    positions_mm = np.array([each.position_lps_mm for each in slices])
    direction = (positions_mm[-1] - positions_mm[0]) / np.ptp(expected_offsets_mm)
    step_mm = direction * (grid_offsets_mm[1] - grid_offsets_mm[0])
    expected_positions_mm = positions_mm[0] + np.outer(expected_offsets_mm - expected_offsets_mm[0], direction)
    deviation_mm = np.linalg.norm(positions_mm - expected_positions_mm, axis=1).max()
    if not deviation_mm <= max(spacing.POSITION_TOLERANCE_MM, np.linalg.norm(step_mm) / 4):
        raise InputError(
            f"The slices of {name} lie up to {deviation_mm:.2g} mm off a regular stack. Export one even reconstruction."
        )
    _, _, row_spacing_mm, column_spacing_mm, *cosines = slices[0].plane_geometry
    row_direction, column_direction = np.reshape(cosines, (2, 3))
    origin_mm = positions_mm[0] + direction * (grid_offsets_mm[0] - expected_offsets_mm[0])
    matrix = np.eye(4)
    matrix[:3] = np.transpose(
        [row_direction * column_spacing_mm, column_direction * row_spacing_mm, step_mm, origin_mm]
    )
    return matrix
