"""The liver as a list of coarse voxels, on which a plan is evaluated in milliseconds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.images.grid import FloatArray
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume

SPACING_MM = 2.0
_MARGIN_VOXELS = 6


class LiverPoints:
    """The voxels of a `SPACING_MM` grid that hold any liver. A field is an array with one value for each of them."""

    def __init__(self, liver_mask: Mask) -> None:
        grid = liver_mask.grid.create_respaced_grid([SPACING_MM] * 3)
        self.grid = grid.create_subgrid([-_MARGIN_VOXELS] * 3, np.add(grid.shape_kji, 2 * _MARGIN_VOXELS))
        liver_fraction = self.compute_fraction(liver_mask)
        self.in_liver = liver_fraction > 0.5
        """A boolean volume on `grid`."""
        self._flat_indices = np.flatnonzero(liver_fraction > 0)
        self.kji = np.column_stack(np.unravel_index(self._flat_indices, self.grid.shape_kji)).astype(np.int16)
        self.lps_mm = self.grid.map_kji_to_lps(self.kji).astype(np.float32)
        self._edges = _list_adjacent_pairs(self.to_volume(np.arange(1, len(self.kji) + 1)).voxels_kji * self.in_liver)

    def compute_fraction(self, mask: Mask) -> FloatArray:
        """Return the fraction of each voxel of `grid` that `mask` fills."""
        return resample_volume(mask, self.grid, fill_value=0).voxels_kji

    def to_field(self, voxels_kji: NDArray[Any]) -> NDArray[Any]:
        return voxels_kji.take(self._flat_indices)

    def to_volume(self, field: NDArray[Any]) -> Volume:
        voxels_kji = np.zeros(self.grid.shape_kji, field.dtype)
        voxels_kji.flat[self._flat_indices] = field
        return Volume(voxels_kji, self.grid.ijk_to_lps)

    def find_zero_crossings(self, field: FloatArray) -> FloatArray:
        """Return points in LPS mm on the surface, inside the liver, where `field` changes sign."""
        is_positive = field > 0
        first, second = self._edges[:, is_positive.take(self._edges[0]) != is_positive.take(self._edges[1])]
        fraction = (field[first] / (field[first] - field[second]))[:, None]
        return np.asarray(self.lps_mm[first] * (1 - fraction) + self.lps_mm[second] * fraction)


def _list_adjacent_pairs(numbers: NDArray[np.intp]) -> NDArray[np.int32]:
    """Return the indices, shaped (2, pairs), of voxels that share a face. `numbers` holds index + 1, or 0."""
    pairs = []
    for axis in range(3):
        along_axis = numbers.swapaxes(0, axis)
        is_pair = (along_axis[:-1] > 0) & (along_axis[1:] > 0)
        pairs.append([along_axis[:-1][is_pair], along_axis[1:][is_pair]])
    return np.concatenate(pairs, axis=1, dtype=np.int32) - 1
