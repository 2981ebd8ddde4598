"""Voxel arrays with their geometry: `Volume` for any values, `Mask` for one structure."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from lesioncad.images.grid import BoolArray, FloatArray, Grid, IndexBox
from lesioncad.images.study import Study


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D array, indexed (slice, row, column), and its index-to-patient matrix."""

    voxels_kji: NDArray[Any]
    ijk_to_lps: FloatArray
    study: Study = field(default_factory=Study, repr=False)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.voxels_kji.shape, self.ijk_to_lps)

    @overload
    def replace_voxels(self, voxels_kji: BoolArray) -> "Mask": ...
    @overload
    def replace_voxels(self, voxels_kji: NDArray[np.number]) -> "Volume": ...
    def replace_voxels(self, voxels_kji: NDArray[Any]) -> "Volume":
        """Return `voxels_kji` on this volume's grid, without the study. Boolean voxels give a `Mask`."""
        return (Mask if voxels_kji.dtype == bool else Volume)(voxels_kji, self.ijk_to_lps)

    def crop_to_box(self, box: IndexBox) -> Self:
        """Return a view of the voxels in `box`, at the same patient coordinates, without the study."""
        return type(self)(self.voxels_kji[box], self.grid.crop_to_box(box).ijk_to_lps)

    def to_canonical_orientation(self) -> Self:
        """Return a view whose k, j and i axes are closest to superior, posterior and left.

        All analysis starts here, so that no result depends on the voxel order of a file.
        """
        axes, signs = self.grid.find_nearest_anatomical_axes()
        voxels = self.voxels_kji.transpose(axes)
        matrix = self.ijk_to_lps.astype(float)
        matrix[:3, :3] = self.grid.steps_kji_lps_mm[list(axes)][::-1].T
        origin_kji = [0 if sign > 0 else size - 1 for sign, size in zip(signs, voxels.shape, strict=True)]
        grid = Grid(voxels.shape, matrix).create_subgrid(origin_kji, voxels.shape, signs)
        flips = tuple(slice(None, None, sign) for sign in signs)
        return replace(self, voxels_kji=voxels[flips], ijk_to_lps=grid.ijk_to_lps)

    def crop_to_mask(self, mask: "Mask") -> Self:
        """Return the view that is aligned, voxel for voxel, with `mask.to_canonical_orientation()`."""
        canonical = self.to_canonical_orientation()
        return canonical.crop_to_box(canonical.grid.get_covering_box(mask.grid))

    def get_masked_values(self, mask: "Mask") -> NDArray[Any]:
        """Return the values inside `mask` as a 1D array."""
        return np.asarray(self.crop_to_mask(mask).voxels_kji[mask.to_canonical_orientation().voxels_kji])


@dataclass(frozen=True, eq=False)
class Mask(Volume):
    """A Boolean volume on a scan's grid, usually cropped to one structure, so that its cost is the structure's."""

    voxels_kji: BoolArray


def compute_bounding_box(voxels: NDArray[Any]) -> IndexBox:
    """Return the smallest box around the non-zero voxels, or an empty box if there are none."""
    box = []
    for axis in range(voxels.ndim):
        indices = np.flatnonzero(voxels.any(axis=tuple(set(range(voxels.ndim)) - {axis})))
        box.append(slice(int(indices[0]), int(indices[-1]) + 1) if indices.size else slice(0, 0))
    return tuple(box)


def crop_to_bounding_box(mask: Mask) -> Mask:
    """Return a copy of `mask` without its empty margins."""
    cropped = mask.crop_to_box(compute_bounding_box(mask.voxels_kji))
    return cropped.replace_voxels(cropped.voxels_kji.astype(np.bool_))


def create_label_map(grid: Grid, labelled_masks: Iterable[tuple[int, Mask]]) -> Volume:
    """Return a label map on `grid` from (label, mask) pairs. A later mask overwrites an earlier one."""
    pairs = list(labelled_masks)
    dtype = np.min_scalar_type(max((label for label, _ in pairs), default=0))
    label_map = Volume(np.zeros(grid.shape_kji, dtype), grid.ijk_to_lps)
    for label, mask in pairs:
        label_map.crop_to_mask(mask).voxels_kji[mask.to_canonical_orientation().voxels_kji] = label
    return label_map
