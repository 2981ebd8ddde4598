"""Closed snakes (Kass, Witkin and Terzopoulos 1988, doi:10.1007/BF00133570) in a force field."""

import numpy as np
from scipy import linalg, ndimage

from lesioncad.algorithms.arrays import FloatArray

_STEP_DECAY_ITERATIONS = 5


def evolve_snakes(
    contours: FloatArray,
    force_field: FloatArray,
    iterations: int,
    elasticity: float = 0.05,
    rigidity: float = 0.05,
    step_px: float = 0.5,
) -> FloatArray:
    """Return the contours, one per slice, after moving them towards the equilibrium a C'' - b C'''' + V = 0.

    `contours` contains (row, column) points, shaped (slices, points, 2), and `force_field` is shaped (2,
    slices, rows, columns). Only the field's normal component changes a contour's shape, and only its sign is
    used, so that the weak force in a narrow concavity counts as much as a strong one. The last steps are
    shorter, to converge on the edge. Internal forces are integrated implicitly, for stability.
    """
    slice_count, point_count, _ = contours.shape
    impulse = np.eye(point_count)[0]
    second_difference = linalg.circulant(np.roll(impulse, 1) - 2 * impulse + np.roll(impulse, -1))
    implicit_step = np.linalg.inv(
        np.eye(point_count)
        + step_px * (rigidity * second_difference @ second_difference - elasticity * second_difference)
    )
    # The slices are stacked vertically, so that one 2D interpolation samples them all.
    stacked_field = (force_field[0] + 1j * force_field[1]).reshape(-1, force_field.shape[3])
    row_offsets, last_pixel = (
        np.arange(slice_count)[:, None] * force_field.shape[2],
        np.subtract(force_field.shape[2:], 1),
    )
    epsilon = 1e-4 * np.abs(force_field).max() + 1e-20
    for step in np.minimum(step_px, np.arange(iterations, 0, -1) * step_px / _STEP_DECAY_ITERATIONS):
        contours = resample_contours(contours).clip(0, last_pixel)
        forces = ndimage.map_coordinates(stacked_field, [contours[..., 0] + row_offsets, contours[..., 1]], order=1)
        chords = (np.roll(contours, 1, axis=1) - np.roll(contours, -1, axis=1)) @ [1, 1j]
        normals = 1j * chords / (np.abs(chords) + 1e-9)
        normal_forces = (forces * normals.conj()).real
        displacements = step * normals * normal_forces / (np.abs(normal_forces) + epsilon)
        contours = implicit_step @ (contours + np.stack([displacements.real, displacements.imag], axis=-1))
    return contours


def resample_contours(contours: FloatArray) -> FloatArray:
    """Return the same closed polygons, with their points equally spaced by arc length."""
    slice_count, point_count, _ = contours.shape
    closed = np.concatenate([contours, contours[:, :1]], axis=1)
    lengths = (np.linalg.norm(np.diff(closed, axis=1, prepend=closed[:, :1]), axis=2) + 1e-9).cumsum(axis=1)
    slice_offsets = 2 * np.arange(slice_count)[:, None]
    positions, target_positions = (
        (slice_offsets + lengths / lengths[:, -1:]).ravel(),
        slice_offsets + np.arange(point_count) / point_count + 1e-9,
    )
    return np.stack([np.interp(target_positions, positions, closed[..., axis].ravel()) for axis in (0, 1)], axis=-1)
