"""The mapping between the points of a CT and of a prior one, in plain values that a scene can store."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.images.field_of_view import compute_circle_edge_distance_mm
from lesioncad.images.grid import FloatArray, Grid

_INVERSION_ITERATIONS = 12
_INVERSION_DAMPING = 0.7


@dataclass(frozen=True)
class ScanExtent:
    """A serialisable grid in canonical orientation."""

    shape_kji: tuple[int, ...]
    ijk_to_lps: tuple[float, ...]
    is_round: bool = False
    """Only the circle inscribed in each slice was reconstructed."""

    @classmethod
    def from_grid(cls, grid: Grid, *, is_round: bool = False) -> "ScanExtent":
        return cls(grid.shape_kji, tuple(grid.ijk_to_lps.ravel().tolist()), is_round)

    @property
    def grid(self) -> Grid:
        return Grid(self.shape_kji, np.reshape(self.ijk_to_lps, (4, 4)))

    def compute_edge_distance_mm(self, points_lps_mm: ArrayLike) -> FloatArray:
        """Return each point's signed distance to the edge of the field of view, positive inside."""
        kji = self.grid.map_lps_to_kji(points_lps_mm)
        edge_distances_kji = np.minimum(kji + 0.5, np.subtract(self.shape_kji, 0.5) - kji)
        distance_mm = (edge_distances_kji * self.grid.spacing_kji_mm).min(axis=-1)
        return np.asarray(
            np.minimum(distance_mm, compute_circle_edge_distance_mm(self.grid, kji)) if self.is_round else distance_mm
        )


@dataclass(frozen=True)
class Alignment:
    """A registration of two scans of one patient."""

    current: ScanExtent
    prior: ScanExtent
    nodes: ScanExtent
    """A coarse grid over the current scan."""
    shifts_lps_mm: bytes
    """Each node's displacement to the prior scan: little-endian float32, shaped (k, j, i, 3)."""
    similarity: float
    """The correlation of the two scans once aligned, where they overlap."""

    def map_to_prior(self, current_lps_mm: ArrayLike) -> FloatArray:
        """Map points of the current scan, shaped (n, 3), to the prior scan by trilinear interpolation."""
        from scipy import ndimage  # Slow to import, and the panels import this module.

        points = np.reshape(np.asarray(current_lps_mm, float), (-1, 3))
        kji = self.nodes.grid.map_lps_to_kji(points).T
        shifts_lps_mm = [
            ndimage.map_coordinates(component, kji, output=float, order=1, mode="nearest")
            for component in np.moveaxis(self._displacements_lps_mm, -1, 0)
        ]
        return points + np.column_stack(shifts_lps_mm)

    def map_to_current(self, prior_lps_mm: ArrayLike) -> FloatArray:
        """Invert `map_to_prior` by damped fixed-point iteration."""
        targets = np.reshape(np.asarray(prior_lps_mm, float), (-1, 3))
        points = targets - self._displacements_lps_mm.mean(axis=(0, 1, 2))
        for _ in range(_INVERSION_ITERATIONS):
            points += _INVERSION_DAMPING * (targets - self.map_to_prior(points))
        return np.asarray(points)

    @cached_property
    def _displacements_lps_mm(self) -> FloatArray:
        return np.frombuffer(self.shifts_lps_mm, "<f4").reshape(*self.nodes.shape_kji, 3)
