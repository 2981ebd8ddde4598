"""Landmarks on the boundaries between Couinaud segments, and moving a boundary to new landmarks."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, Point, as_point
from lesioncad.images.label_maps import extend_labels, resample_labels
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume
from lesioncad.liver.anatomy.labels import Boundary

_SPACING_MM = 3.0
_INFLUENCE_MM = 45.0
_CAUDATE_INFLUENCE_MM = 20.0
_MAX_SHIFT_MM = 50.0
_REGULARISATION = 0.01
_SUPERIOR_AXIS = 2
_POSTERIOR_AXIS = 1
# The LPS axis along which a boundary's two landmarks are spread. The other boundaries have one landmark.
_SPREAD_AXES = {
    Boundary.MAIN: _SUPERIOR_AXIS,
    Boundary.RIGHT: _SUPERIOR_AXIS,
    Boundary.UMBILICAL: _SUPERIOR_AXIS,
    Boundary.PORTAL: _POSTERIOR_AXIS,
}


def place_landmarks(segments: Volume) -> dict[Boundary, tuple[Point, ...]]:
    """Return one or two points in LPS mm on each boundary that `segments` has."""
    coarse, landmarks = _downsample(segments), {}
    for boundary in Boundary:
        points_lps_mm = _find_boundary_points(coarse, boundary)
        if len(points_lps_mm) > 1:
            ordered_lps_mm = points_lps_mm[points_lps_mm[:, _SPREAD_AXES.get(boundary, 0)].argsort()]
            groups = np.array_split(ordered_lps_mm, 2 if boundary in _SPREAD_AXES else 1)
            landmarks[boundary] = tuple(
                as_point(group[np.linalg.norm(group - group.mean(0), axis=1).argmin()]) for group in groups
            )
    return landmarks


def move_boundary(segments: Volume, boundary: Boundary, points_lps_mm: Sequence[Point]) -> Volume:
    """Return `segments` with `boundary` deformed smoothly to pass through every point.

    The signed distance to the boundary is offset by Gaussian radial basis functions. A voxel that changes side takes
    the nearest segment on that side, so the other boundaries stay where they are.
    """
    if not points_lps_mm:
        raise InputError(f"No point was given for the {boundary} boundary. Give at least one.")
    coarse = _downsample(segments)
    sides = [coarse.replace_voxels(coarse.voxels_kji * np.isin(coarse.voxels_kji, side)) for side in boundary.sides]
    if not all(side.voxels_kji.any() for side in sides):
        raise InputError(f"The {boundary} boundary does not exist: one of its sides has no segment.")
    first_mm, second_mm = (ndimage.distance_transform_edt(side.voxels_kji == 0, _SPACING_MM) for side in sides)
    # Both distances are between voxel centres, which lie half a voxel from the boundary.
    distance_mm = ndimage.gaussian_filter(first_mm - second_mm - np.sign(first_mm - second_mm) * _SPACING_MM / 2, 0.7)
    points_kji = coarse.grid.map_lps_to_kji(points_lps_mm)
    shifts_mm = ndimage.map_coordinates(distance_mm, points_kji.T, order=1, cval=np.nan)
    if not np.all(np.abs(shifts_mm) <= _MAX_SHIFT_MM):
        raise InputError(
            f"A landmark lies outside the liver or over {_MAX_SHIFT_MM:.0f} mm from the {boundary} boundary. "
            "Move it closer."
        )
    sigma_voxels = (_CAUDATE_INFLUENCE_MM if boundary is Boundary.CAUDATE else _INFLUENCE_MM) / _SPACING_MM
    offset_mm = _interpolate_gaussian(points_kji, shifts_mm, coarse.grid.shape_kji, sigma_voxels)
    side_mm = resample_volume(coarse.replace_voxels(distance_mm - offset_mm), segments.grid).voxels_kji
    labels = segments.voxels_kji.copy()
    for new_side, old_labels, is_on_new_side in zip(
        sides, boundary.sides[::-1], (side_mm < 0, side_mm > 0), strict=True
    ):
        nearest = resample_labels(extend_labels(new_side), segments.grid, repeat_edge=True).voxels_kji
        is_old_label = np.isin(np.arange(256), old_labels)
        is_reassigned = is_on_new_side & is_old_label[segments.voxels_kji]
        np.copyto(labels, nearest, where=is_reassigned)
    moved: Volume = segments.replace_voxels(labels)
    return moved


def _downsample(segments: Volume) -> Volume:
    return resample_labels(segments, segments.grid.create_respaced_grid([_SPACING_MM] * 3))


def _find_boundary_points(coarse: Volume, boundary: Boundary) -> FloatArray:
    """Return the centres, in LPS mm, of the voxel faces between the two sides."""
    first, second = (np.isin(coarse.voxels_kji, side) for side in boundary.sides)
    side = first.astype(np.int8) - second
    faces_kji = [np.argwhere(np.abs(np.diff(side, axis=axis)) == 2) + np.eye(3)[axis] / 2 for axis in range(3)]
    return coarse.grid.map_kji_to_lps(np.concatenate(faces_kji))


def _interpolate_gaussian(
    points_kji: FloatArray, values: FloatArray, shape_kji: Sequence[int], sigma_voxels: float
) -> FloatArray:
    def evaluate_basis(query_kji: FloatArray) -> FloatArray:
        return np.asarray(np.exp(-cdist(query_kji, points_kji, "sqeuclidean") / (2 * sigma_voxels**2)))

    weights = np.linalg.solve(evaluate_basis(points_kji) + _REGULARISATION * np.eye(len(values)), values)
    return np.asarray(evaluate_basis(np.indices(shape_kji, float).reshape(3, -1).T) @ weights).reshape(shape_kji)
