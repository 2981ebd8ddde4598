"""The liver's surface, divided into the capsule and the faces where the field of view truncates it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from lesioncad.images.field_of_view import compute_circle_edge_distance_mm, has_circular_field_of_view
from lesioncad.images.grid import FloatArray
from lesioncad.images.volume import Mask, Volume

# A dome or tip that shows less than this in the last slice lacks a few millilitres at most.
_MAX_NEGLIGIBLE_TRUNCATION_MM2 = 500
# A truncated mask may end this far inside the image.
_EDGE_MARGIN_MM = 2.0
_PROBE_COUNT = 32
_MAX_CANDIDATE_FRACTION = 0.7
_TOLERANCE_MM = 1e-6


@dataclass(frozen=True)
class MaskSurface:
    """The centres of a mask's outer voxel faces, in patient coordinates."""

    anatomical_faces_lps_mm: FloatArray
    truncated_faces_lps_mm: FloatArray
    """Faces on the limit of the field of view."""
    truncated_area_mm2: float

    @property
    def is_truncated(self) -> bool:
        return self.truncated_area_mm2 > _MAX_NEGLIGIBLE_TRUNCATION_MM2


def extract_surface(ct: Volume, mask: Mask) -> MaskSurface:
    """Return the surface of `mask`. Both `ct` and `mask` must be in canonical orientation."""
    first_kji = np.rint(ct.grid.map_lps_to_kji(mask.ijk_to_lps[:3, 3]))
    padded = np.pad(mask.voxels_kji, 1)
    is_round = has_circular_field_of_view(ct)
    anatomical_kji, truncated_kji, truncated_mm2 = [], [], 0.0
    for axis, spacing_mm in enumerate(ct.grid.spacing_kji_mm):
        kji = _find_faces_kji(padded, axis) + (first_kji - 1)
        edge_distances_mm = np.minimum(kji[:, axis] + 0.5, ct.grid.shape_kji[axis] - 0.5 - kji[:, axis]) * spacing_mm
        is_on_edge = edge_distances_mm < min(_EDGE_MARGIN_MM, 1.5 * spacing_mm)
        if is_round and axis:
            is_on_edge |= np.abs(compute_circle_edge_distance_mm(ct.grid, kji)) < _EDGE_MARGIN_MM + spacing_mm
        anatomical_kji.append(kji[~is_on_edge])
        truncated_kji.append(kji[is_on_edge])
        truncated_mm2 += float(is_on_edge.sum() * ct.grid.voxel_volume_mm3 / spacing_mm)
    return MaskSurface(
        ct.grid.map_kji_to_lps(np.concatenate(anatomical_kji)),
        ct.grid.map_kji_to_lps(np.concatenate(truncated_kji)),
        truncated_mm2,
    )


class LiverCapsule:
    """Computes distances from lesions to the liver's surface, in time proportional to surface area."""

    def __init__(self, liver_surface: MaskSurface) -> None:
        self._capsule_tree = build_kd_tree(liver_surface.anatomical_faces_lps_mm)
        self._truncation_tree = build_kd_tree(
            liver_surface.truncated_faces_lps_mm
            if liver_surface.is_truncated
            else liver_surface.truncated_faces_lps_mm[:0]
        )

    def compute_distance_mm(self, lesion_surface: MaskSurface) -> float | None:
        """Return the shortest distance, or None if the unimaged part of the liver could have a shorter one."""
        points = np.concatenate([lesion_surface.anatomical_faces_lps_mm, lesion_surface.truncated_faces_lps_mm])
        distance_mm = compute_min_distance_mm(self._capsule_tree, points)
        return (
            distance_mm
            if distance_mm <= compute_min_distance_mm(self._truncation_tree, points) and np.isfinite(distance_mm)
            else None
        )


def list_face_centres_lps_mm(mask: Mask) -> FloatArray:
    """Return the centres of the mask's outer voxel faces."""
    padded = np.pad(mask.voxels_kji, 1)
    return mask.grid.map_kji_to_lps(np.concatenate([_find_faces_kji(padded, axis) for axis in range(3)]) - 1)


def _find_faces_kji(padded: NDArray[np.bool_], axis: int) -> FloatArray:
    """Return the midpoints between differing neighbours along `axis`. The padding separates the flattened rows."""
    flat, stride = padded.ravel(), int(np.prod(padded.shape[axis + 1 :]))
    indices = np.flatnonzero(flat[:-stride] != flat[stride:])
    return np.asarray(np.column_stack(np.unravel_index(indices, padded.shape)) + np.eye(3)[axis] / 2)


def build_kd_tree(points: FloatArray) -> KDTree:
    return KDTree(points, leafsize=64, balanced_tree=False)


def compute_min_distance_mm(tree: KDTree, points: FloatArray) -> float:
    """Return the minimum distance from `points` to `tree`.

    By the triangle inequality, a few probe queries exclude most points without querying them.
    """
    min_distance_mm = np.inf
    while len(points) and tree.n and min_distance_mm > _TOLERANCE_MM:
        probes = points[:: max(1, len(points) // _PROBE_COUNT)]
        distances_mm = tree.query(probes)[0]
        min_distance_mm = min(min_distance_mm, distances_mm.min())
        is_candidate = (distances_mm[:, None] - cdist(probes, points)).max(axis=0) < min_distance_mm - _TOLERANCE_MM
        if is_candidate.mean() > _MAX_CANDIDATE_FRACTION:  # The surfaces are parallel, so probes exclude little.
            return float(
                min(min_distance_mm, tree.query(points[is_candidate], distance_upper_bound=min_distance_mm)[0].min())
            )
        points = points[is_candidate]
    return float(min_distance_mm)
