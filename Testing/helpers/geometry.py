"""Grids, shapes and reorientations that tests build their scans from."""

from dataclasses import replace

import numpy as np

from lesioncad.images.grid import Grid
from lesioncad.images.volume import Mask


def create_scan_grid(shape_kji, spacing_kji_mm=(2.0, 0.7, 0.7), tilt_degrees=0.0):
    """Return an axial grid centred on the origin. Gantry tilt rotates the j axis, but not the table's direction."""
    tilt = np.radians(tilt_degrees)
    matrix = np.diag([*spacing_kji_mm[::-1], 1.0])
    matrix[1:3, 1] = spacing_kji_mm[1] * np.cos(tilt), spacing_kji_mm[1] * np.sin(tilt)
    matrix[:3, 3] = -matrix[:3, :3] @ (np.array(shape_kji[::-1]) - 1) / 2
    return Grid(tuple(shape_kji), matrix)


def create_ellipsoid_mask(grid, centre_lps_mm, diameters_lps_mm):
    lps_mm = grid.map_kji_to_lps(np.moveaxis(np.indices(grid.shape_kji), 0, -1))
    return Mask(np.linalg.norm((lps_mm - centre_lps_mm) / diameters_lps_mm, axis=-1) <= 0.5, grid.ijk_to_lps)


def reorient_volume(volume, axes, flips=()):
    """Return the same volume in patient coordinates, with its array axes permuted and then flipped."""
    voxels, matrix = volume.voxels_kji.transpose(axes), volume.ijk_to_lps.copy()
    matrix[:3, :3] = volume.grid.steps_kji_lps_mm[list(axes)][::-1].T
    for axis in flips:
        matrix[:3, 3] += matrix[:3, 2 - axis] * (voxels.shape[axis] - 1)
        matrix[:3, 2 - axis] *= -1
    return replace(volume, voxels_kji=np.flip(voxels, flips).copy(), ijk_to_lps=matrix)
