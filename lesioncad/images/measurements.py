"""Sizes and positions of a mask, in millimetres."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

from lesioncad.images.grid import BoolArray, FloatArray, Point, as_point
from lesioncad.images.ruler import LesionAxes, Ruler
from lesioncad.images.volume import Mask, Volume

# An unsmoothed pixel contour measures half a pixel too long.
_STAIRCASE_SMOOTHING_PX = 0.7
_CALIPER_ANGLES = np.linspace(0, np.pi, 16, endpoint=False)
_MEASURED_SLICE_COUNT = 3
_IN_PLANE_CONNECTIVITY = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


def compute_volume_mm3(mask: Mask) -> float:
    return int(np.count_nonzero(mask.voxels_kji)) * mask.grid.voxel_volume_mm3


def compute_centre_lps_mm(mask: Mask) -> Point:
    """Return the centroid of a non-empty mask."""
    profiles = [mask.voxels_kji.sum(axis=other_axes) for other_axes in ((1, 2), (0, 2), (0, 1))]
    return as_point(
        mask.grid.map_kji_to_lps([np.average(np.arange(len(profile)), weights=profile) for profile in profiles])
    )


def touches_scan_edge(scan: Volume, mask: Mask) -> bool:
    """Return whether `mask`, cropped to its bounding box, includes the first or last voxel of `scan` on any axis."""
    box = scan.grid.get_covering_box(mask.grid)
    return any(
        axis_slice.start == 0 or axis_slice.stop == size
        for axis_slice, size in zip(box, scan.grid.shape_kji, strict=True)
    )


def find_image_number(scan: Volume, point_lps_mm: Point) -> int | None:
    """Return the DICOM instance number of the image nearest to `point_lps_mm`, or None if the scan has none."""
    images = scan.study.images
    if not images:
        return None
    positions_kji = scan.grid.map_lps_to_kji([image.position_lps_mm for image in images])
    slice_axis = np.ptp(positions_kji, axis=0).argmax()
    return images[
        int(np.abs(positions_kji[:, slice_axis] - scan.grid.map_lps_to_kji(point_lps_mm)[slice_axis]).argmin())
    ].number


def extract_contour_points(slice_mask: NDArray[Any]) -> FloatArray:
    """Return unordered sub-pixel (row, column) points on the contour of a non-empty 2D mask."""
    padded = np.pad(slice_mask, 2).astype(np.float32)
    smoothed = ndimage.gaussian_filter(padded, _STAIRCASE_SMOOTHING_PX)
    # Smoothing must neither remove a thin spicule nor fill a notch.
    level = np.where(padded > 0, np.maximum(smoothed - 0.5, 0.05), np.minimum(smoothed - 0.5, -0.05))
    points = []
    for axis, (before, after) in enumerate([(level[:-1], level[1:]), (level[:, :-1], level[:, 1:])]):
        is_crossing = before * after < 0
        crossing_points = np.argwhere(is_crossing).astype(float)
        crossing_points[:, axis] += before[is_crossing] / (before - after)[is_crossing]
        points.append(crossing_points)
    return np.asarray(np.concatenate(points) - 2)


def compute_caliper_axes(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the end points of the long axis and the perpendicular short axis of 2D points in isotropic units."""
    hull = points[ConvexHull(points).vertices]
    distances = np.linalg.norm(hull[:, None] - hull, axis=2)
    first, last = np.unravel_index(distances.argmax(), distances.shape)
    direction = (hull[last] - hull[first]) / distances[first, last]
    rotation = np.array([direction, [-direction[1], direction[0]]])
    rotated = np.roll(hull @ rotation.T, -first, axis=0)
    split = (last - first) % len(hull)
    chains = rotated[: split + 1], np.vstack([rotated[:1], rotated[: split - 1 : -1]])
    first_offsets, second_offsets = (np.interp(rotated[:, 0], *chain.T) for chain in chains)
    widest_index = np.abs(first_offsets - second_offsets).argmax()
    short_axis = (
        np.array(
            [
                [rotated[widest_index, 0], first_offsets[widest_index]],
                [rotated[widest_index, 0], second_offsets[widest_index]],
            ]
        )
        @ rotation
    )
    return hull[[first, last]], short_axis


def measure_longest_component(slice_mask: NDArray[Any], square_from_px: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return the caliper axes and the pixels of the longest 8-connected component of a non-empty 2D mask.

    `square_from_px` maps (row, column) to isotropic units. An axis never spans two components.
    """
    labels, component_count = ndimage.label(slice_mask, np.ones((3, 3)))
    components = (labels == label for label in range(1, component_count + 1))
    measurements = (
        (np.stack(compute_caliper_axes(extract_contour_points(pixels) @ square_from_px.T)), pixels)
        for pixels in components
    )
    return max(measurements, key=lambda measurement: math.dist(*measurement[0][0]))


def measure_in_plane_axes(mask: Mask, slice_axis: int = 0) -> LesionAxes:
    """Return the axes of the longest connected component in any slice of a non-empty mask.

    `slice_axis` is the canonical axis normal to the slices: 0 for axial, 1 for coronal, 2 for sagittal.
    """
    canonical_mask = mask.to_canonical_orientation()
    steps_mm = np.delete(canonical_mask.grid.steps_kji_lps_mm, slice_axis, axis=0)
    plane_basis, square_from_px = np.linalg.qr(steps_mm.T)
    slices = np.moveaxis(canonical_mask.voxels_kji, slice_axis, 0)
    longest: tuple[float, int, FloatArray] | None = None
    for index in np.flatnonzero(slices.any(axis=(1, 2))):
        end_points, _ = measure_longest_component(slices[index], square_from_px)
        length_mm = math.dist(*end_points[0])
        if longest is None or length_mm > longest[0] + 1e-6:
            longest = length_mm, int(index), end_points
    if longest is None:
        raise ValueError(f"mask of shape {mask.grid.shape_kji} is empty, so it has no axes.")
    _, slice_index, end_points = longest
    long_axis, short_axis = end_points @ plane_basis.T + canonical_mask.grid.map_kji_to_lps(
        np.eye(3)[slice_axis] * slice_index
    )
    return LesionAxes(*(Ruler(as_point(start), as_point(end)) for start, end in (long_axis, short_axis)))


def get_slice_thickness_mm(ct: Volume) -> float:
    """Return the header's slice thickness or the largest voxel spacing, whichever is larger."""
    return max(ct.study.slice_thickness_mm or 0.0, float(ct.grid.spacing_kji_mm.max()))


def measure_axes_on_longest_slices(canonical_mask: Mask, slice_axis: int = 0) -> LesionAxes:
    """Return `measure_in_plane_axes` of the slices that `estimate_slice_diameters_mm` ranks longest.

    The cost of the exact measurement therefore does not grow with the number of slices.
    """
    ranked_indices = np.argsort(-estimate_slice_diameters_mm(canonical_mask, slice_axis).round(6), kind="stable")
    selected_voxels = np.zeros(canonical_mask.grid.shape_kji, bool)
    selection = (slice(None),) * slice_axis + (ranked_indices[:_MEASURED_SLICE_COUNT],)
    selected_voxels[selection] = canonical_mask.voxels_kji[selection]
    return measure_in_plane_axes(canonical_mask.replace_voxels(selected_voxels), slice_axis)


def estimate_slice_diameters_mm(canonical_mask: Mask, slice_axis: int) -> FloatArray:
    """Return each slice's greatest width between voxel centres of one connected component; area breaks ties."""
    slices = np.moveaxis(canonical_mask.voxels_kji, slice_axis, 0)
    _, square_from_px = np.linalg.qr(np.delete(canonical_mask.grid.steps_kji_lps_mm, slice_axis, axis=0).T)
    labels, _ = ndimage.label(slices, _IN_PLANE_CONNECTIVITY)
    is_run_end = labels > 0
    is_run_end[..., 1:-1] &= (labels[..., :-2] == 0) | (labels[..., 2:] == 0)
    run_ends = np.argwhere(is_run_end)
    run_ends = run_ends[labels[tuple(run_ends.T)].argsort(kind="stable")]
    _, starts = np.unique(labels[tuple(run_ends.T)], return_index=True)
    projections_mm = run_ends[:, 1:] @ (square_from_px.T @ [np.cos(_CALIPER_ANGLES), np.sin(_CALIPER_ANGLES)])
    widths_mm = (np.maximum.reduceat(projections_mm, starts) - np.minimum.reduceat(projections_mm, starts)).max(axis=1)
    lengths_mm = np.full(len(slices), -1.0)
    np.maximum.at(lengths_mm, run_ends[starts, 0], widths_mm)
    return np.asarray(lengths_mm + 1e-5 * np.count_nonzero(slices, axis=(1, 2)))
