"""The shape of a wedge resection: a lesion's convex hull and a margin, widening towards the capsule."""

import numpy as np

from lesioncad.images.grid import FloatArray

_HALF_ANGLE_DEGREES = 10
_RING_COUNT = 5
_MAX_NORMALS_PER_RING = 24


class WedgeShape:
    """A convex polyhedron whose faces touch the lesion. A margin moves every face outwards by that distance."""

    def __init__(self, lesion_lps_mm: FloatArray, capsule_point_lps_mm: FloatArray) -> None:
        """`lesion_lps_mm` are points on the lesion's surface. The wedge opens at `capsule_point_lps_mm`."""
        axis = capsule_point_lps_mm - lesion_lps_mm.mean(0)
        axis = axis / np.linalg.norm(axis) if axis.any() else np.array([0.0, -1.0, 0.0])
        self._normals = np.concatenate([[axis], _create_face_normals(axis)]).astype(np.float32)
        self._offsets_mm = np.array([(lesion_lps_mm @ normal).max() for normal in self._normals], np.float32)
        self._offsets_mm[0] = max(self._offsets_mm[0], capsule_point_lps_mm @ axis) + 5

    def compute_depth_mm(self, points_lps_mm: FloatArray, margin_mm: float, min_depth_mm: float) -> FloatArray:
        """Return each point's depth inside the wedge, negative outside. It is exact only above `min_depth_mm`."""
        depth_mm = np.full(len(points_lps_mm), np.inf, np.float32)
        indices, candidates_lps_mm = np.arange(len(points_lps_mm)), points_lps_mm
        # Each group of faces rules out points, so that few are tested against all of them.
        for first in range(group_count := 10):
            normals, offsets_mm = self._normals[first::group_count], self._offsets_mm[first::group_count, None]
            group_depth_mm = (offsets_mm + np.float32(margin_mm) - normals @ candidates_lps_mm.T).min(0)
            depth_mm[indices] = np.minimum(depth_mm[indices], group_depth_mm)
            is_near = group_depth_mm > min_depth_mm
            indices, candidates_lps_mm = indices[is_near], candidates_lps_mm[is_near]
        return depth_mm


def _create_face_normals(axis: FloatArray) -> FloatArray:
    """Return unit vectors in rings, from the wedge's side to its tip, which points against `axis`."""
    first, second = np.linalg.svd(axis[None])[2][1:]
    rings = [-axis[None]]
    for elevation in np.radians(np.linspace(_HALF_ANGLE_DEGREES, 90, _RING_COUNT, endpoint=False)):
        azimuths = np.linspace(0, 2 * np.pi, round(_MAX_NORMALS_PER_RING * np.cos(elevation)), endpoint=False)[:, None]
        rings.append(
            np.cos(elevation) * (np.cos(azimuths) * first + np.sin(azimuths) * second) - np.sin(elevation) * axis
        )
    return np.concatenate(rings)
