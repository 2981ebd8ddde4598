"""The small images from which a nodule is classified.

They cover only the mask's slices and a narrow margin. A prediction therefore costs the same in any scan, and
cannot distinguish a tight training crop from a whole chest.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.images.grid import BoolArray, FloatArray, Grid
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.measurement.mip import crop_nodule_region, project_nodule_slab

CLASSIFIER_PIXEL_MM = 0.6
_MARGIN_PX = 14
_MAX_MASK_SIZE_PX = 64
_MAX_SLICE_COUNT = 5
_BLURRED_EDGE_MM = 1.5
_AIR_HU, _BONE_HU = -1000, 1000


@dataclass(frozen=True)
class NoduleSlices:
    """Axial images of one nodule, shaped (slice, row, column)."""

    hu: FloatArray
    signed_distance_mm: FloatArray
    """Distance from the mask's contour within each slice; negative inside."""
    field_of_view_mask: BoolArray
    """Shaped (row, column). Elsewhere `hu` only repeats the scan's edge, in streaks that resemble spicules."""

    @property
    def nodule_mask(self) -> BoolArray:
        return self.signed_distance_mm < 0

    @property
    def core_mask(self) -> BoolArray:
        """The mask without its blurred edge; never empty."""
        return np.asarray(self.signed_distance_mm <= np.maximum(-_BLURRED_EDGE_MM, 0.6 * self.signed_distance_mm.min()))

    def get_shell_mask(self, min_distance_mm: float, max_distance_mm: float) -> BoolArray:
        return (self.signed_distance_mm >= min_distance_mm) & (self.signed_distance_mm < max_distance_mm)


@dataclass(frozen=True)
class NoduleImages:
    """A nodule's slices and projection. Pixels count as `CLASSIFIER_PIXEL_MM` wide, though a mass is downscaled."""

    slices: NoduleSlices
    mip: NoduleSlices
    mip_grid: Grid
    """The true patient coordinates of the projection's pixels."""

    @property
    def largest_slice(self) -> NoduleSlices:
        """The slice with the largest mask area."""
        index = int(self.slices.nodule_mask.sum(axis=(1, 2)).argmax())
        return NoduleSlices(
            self.slices.hu[[index]], self.slices.signed_distance_mm[[index]], self.slices.field_of_view_mask
        )


def extract_nodule_images(ct: Volume, mask: Mask) -> NoduleImages:
    """Return the images for a non-empty `mask` that is cropped to its bounding box."""
    mask = mask.to_canonical_orientation()
    extent_mm = (mask.grid.spacing_kji_mm * mask.grid.shape_kji)[1:]
    pixel_mm = max(CLASSIFIER_PIXEL_MM, float(extent_mm.max()) / _MAX_MASK_SIZE_PX)
    region_ct, region_mask = crop_nodule_region(ct, mask, (_MARGIN_PX + 1) * pixel_mm)
    ct_mip, mask_mip = project_nodule_slab(region_ct, region_mask)
    slice_indices = _select_slices(region_mask)

    step = np.array([1, *(pixel_mm / region_ct.grid.spacing_kji_mm[1:])])
    shape = np.array([len(slice_indices) + 1, *(np.ceil(extent_mm / pixel_mm - 1e-4) + 2 * _MARGIN_PX)])
    centre_kji = ct_mip.grid.map_lps_to_kji(mask.grid.map_kji_to_lps(np.subtract(mask.grid.shape_kji, 1) / 2))
    target_grid = ct_mip.grid.create_subgrid([0, *(centre_kji - step * (shape - 1) / 2)[1:]], shape, step)

    def stack_images(projection: Volume, slices: Volume) -> Volume:
        return projection.replace_voxels(np.concatenate([projection.voxels_kji, slices.voxels_kji[slice_indices]]))

    hu = resample_volume(stack_images(ct_mip, region_ct), target_grid, clip_range=(_AIR_HU, _BONE_HU)).voxels_kji
    distance_mm = np.stack(
        [
            _compute_signed_distance_mm(coverage)
            for coverage in resample_volume(stack_images(mask_mip, region_mask), target_grid, fill_value=0).voxels_kji
        ]
    )
    mip_grid, field_of_view = target_grid.crop_to_box(np.s_[:1, :, :]), np.zeros(hu.shape[1:], bool)
    field_of_view[mip_grid.get_covering_box(ct_mip.grid)[1:]] = True
    return NoduleImages(
        NoduleSlices(hu[1:], distance_mm[1:], field_of_view),
        NoduleSlices(hu[:1], distance_mm[:1], field_of_view),
        mip_grid,
    )


def _select_slices(region_mask: Mask) -> NDArray[np.intp]:
    """Return evenly spaced indices of slices with at least half the largest area; the others are partial volume."""
    areas = region_mask.voxels_kji.sum(axis=(1, 2))
    large_indices = np.flatnonzero(areas >= 0.5 * areas.max())
    count = min(len(large_indices), _MAX_SLICE_COUNT)
    return np.asarray(large_indices[((np.arange(count) + 0.5) * len(large_indices) / count).astype(int)])


def _compute_signed_distance_mm(coverage: FloatArray) -> FloatArray:
    # A mask of one fine voxel covers less than half of any pixel, and must not vanish.
    inside = coverage >= 0.499 * coverage.max()
    distance_px = np.where(
        inside, 0.5 - ndimage.distance_transform_edt(inside), ndimage.distance_transform_edt(~inside) - 0.5
    )
    return np.asarray(distance_px * CLASSIFIER_PIXEL_MM, np.float32)
