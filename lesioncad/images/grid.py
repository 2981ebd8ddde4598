"""The geometry of a voxel array in patient coordinates."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.floating]
BoolArray = NDArray[np.bool_]
Point = tuple[float, float, float]
IndexBox = tuple[slice, ...]
"""Index ranges along k, j and i."""


def as_point(coordinates: ArrayLike) -> Point:
    """Return three coordinates as a tuple of Python floats."""
    first, second, third = np.asarray(coordinates, float).tolist()
    return first, second, third


@dataclass(frozen=True, eq=False)
class Grid:
    """A voxel grid: an array shape, and a 4 x 4 index-to-patient matrix that may rotate, flip and shear."""

    shape_kji: tuple[int, ...]
    ijk_to_lps: FloatArray

    @property
    def steps_kji_lps_mm(self) -> FloatArray:
        """Rows are the displacement of one step along k, j and i."""
        return self.ijk_to_lps[:3, 2::-1].T

    @property
    def spacing_kji_mm(self) -> FloatArray:
        return np.asarray(np.linalg.norm(self.steps_kji_lps_mm, axis=1))

    @property
    def voxel_volume_mm3(self) -> float:
        """The matrix's determinant, since the product of the spacings is too large under gantry tilt."""
        return abs(float(np.linalg.det(self.ijk_to_lps[:3, :3])))

    def map_kji_to_lps(self, points_kji: ArrayLike) -> FloatArray:
        """Return the patient coordinates of fractional indices, shaped (..., 3)."""
        return np.asarray(np.asarray(points_kji, float) @ self.steps_kji_lps_mm + self.ijk_to_lps[:3, 3])

    def map_lps_to_kji(self, points_lps_mm: ArrayLike) -> FloatArray:
        """Return the fractional indices of patient coordinates, shaped (..., 3)."""
        offsets_mm = np.asarray(points_lps_mm, float) - self.ijk_to_lps[:3, 3]
        return np.asarray(offsets_mm @ np.linalg.inv(self.steps_kji_lps_mm))

    def contains_point(self, point_lps_mm: ArrayLike) -> bool:
        kji = self.map_lps_to_kji(point_lps_mm)
        return bool(np.all((kji >= -0.5) & (kji <= np.subtract(self.shape_kji, 0.5))))

    def create_subgrid(self, first_kji: ArrayLike, shape_kji: ArrayLike, step_voxels: ArrayLike = 1) -> "Grid":
        """Return a parallel grid that starts at the index `first_kji` and advances by `step_voxels` voxels."""
        matrix = self.ijk_to_lps.astype(float)
        matrix[:3, :3] *= np.broadcast_to(step_voxels, 3)[::-1]
        matrix[:3, 3] = self.map_kji_to_lps(first_kji)
        return Grid(tuple(np.asarray(shape_kji, int).tolist()), matrix)

    def crop_to_box(self, box: IndexBox) -> "Grid":
        ranges = [range(size)[axis_slice] for axis_slice, size in zip(box, self.shape_kji, strict=True)]
        return self.create_subgrid([indices.start for indices in ranges], [len(indices) for indices in ranges])

    def create_patch_grid(self, centre_lps_mm: ArrayLike, shape_kji: ArrayLike, spacing_kji_mm: ArrayLike) -> "Grid":
        """Return a parallel grid of the given shape and spacing, centred on `centre_lps_mm`."""
        step = np.divide(spacing_kji_mm, self.spacing_kji_mm)
        first_kji = self.map_lps_to_kji(centre_lps_mm) - step * (np.asarray(shape_kji) - 1) / 2
        return self.create_subgrid(first_kji, shape_kji, step)

    def create_respaced_grid(self, spacing_kji_mm: ArrayLike, shape_multiple: int = 1) -> "Grid":
        """Return a parallel grid over the same extent, enlarged until `shape_multiple` divides its shape."""
        extent_mm = self.spacing_kji_mm * self.shape_kji
        shape_kji = np.ceil(extent_mm / np.asarray(spacing_kji_mm) / shape_multiple - 1e-4) * shape_multiple
        return self.create_patch_grid(
            self.map_kji_to_lps(np.subtract(self.shape_kji, 1) / 2), shape_kji, spacing_kji_mm
        )

    def get_covering_box(self, other_grid: "Grid", margin_mm: float = 0.0) -> IndexBox:
        """Return the index ranges of this grid that cover the parallel `other_grid` and `margin_mm` around it."""
        corners_kji = self.map_lps_to_kji(other_grid.map_kji_to_lps(np.array([(0, 0, 0), other_grid.shape_kji]) - 0.5))
        margin_voxels = margin_mm / self.spacing_kji_mm
        starts = np.floor(corners_kji.min(axis=0) - margin_voxels + 0.501).clip(0, self.shape_kji)
        stops = np.ceil(corners_kji.max(axis=0) + margin_voxels + 0.499).clip(0, self.shape_kji)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))

    def find_nearest_anatomical_axes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the array axes that are closest to S, P and L, and the sign of each."""
        cosines = (self.steps_kji_lps_mm / self.spacing_kji_mm[:, None])[:, ::-1]
        axes = max(permutations(range(3)), key=lambda order: np.abs(cosines[order, range(3)]).sum())
        return axes, tuple(1 if cosine > 0 else -1 for cosine in cosines[axes, range(3)])
