"""Applying the user's corrections of a scan's header."""

import math
from dataclasses import replace

import numpy as np

from lesioncad.errors import InputError
from lesioncad.images.study import PatientAxis, ScanOverrides
from lesioncad.images.volume import Volume


def apply_overrides(volume: Volume, overrides: ScanOverrides) -> Volume:
    """Return `volume` with its phase selected, its spacing replaced and its axes flipped, in that order."""
    study = replace(volume.study, overrides=overrides)
    if overrides.phase:
        volume = _select_phase(volume, *overrides.phase)
    matrix = volume.ijk_to_lps.astype(float)
    if overrides.spacing_mm:
        if len(overrides.spacing_mm) != 3 or not all(0 < size < math.inf for size in overrides.spacing_mm):
            raise InputError(f"The spacing is {overrides.spacing_mm}. Give three positive numbers in millimetres.")
        matrix[:3, :3] *= overrides.spacing_mm / volume.grid.spacing_kji_mm[::-1]
        study = replace(study, slice_thickness_mm=None)
    centre_mm = matrix @ [*(np.array(volume.grid.shape_kji[::-1]) - 1) / 2, 1]
    for row in {list(PatientAxis).index(axis) for axis in overrides.flip}:
        matrix[row] *= -1
        matrix[row, 3] += 2 * centre_mm[row]
    if overrides.changes_geometry:
        study = replace(study, images=(), dicom_files=())
    return Volume(volume.voxels_kji, matrix + 0.0, study)


def _select_phase(volume: Volume, phase_number: int, phase_count: int) -> Volume:
    """Return every `phase_count`-th axial slice, from the `phase_number`-th in the file's order."""
    axis = volume.grid.find_nearest_anatomical_axes()[0][0]
    if not 1 <= phase_number <= phase_count <= volume.grid.shape_kji[axis] / 2:
        raise InputError(f"There is no phase {phase_number} of {phase_count}. Give its number, then the phase count.")
    is_axial = np.arange(3) == axis
    first_kji, steps = is_axial * (phase_number - 1), np.where(is_axial, phase_count, 1)
    voxels = volume.voxels_kji[tuple(slice(first, None, step) for first, step in zip(first_kji, steps, strict=True))]
    return Volume(voxels.copy(), volume.grid.create_subgrid(first_kji, voxels.shape, steps).ijk_to_lps)
