"""What surrounds a mask: a ground-glass halo that belongs to it, or a vessel of which it is a part."""

import numpy as np
from scipy import ndimage

from lesioncad.images.grid import FloatArray
from lesioncad.images.volume import Mask, Volume

_HALO_SHELL_MM, _LUNG_SHELL_MM = (1.5, 3.0), (7.0, 12.0)
_MIN_HALO_CONTRAST_HU = 180
_SOLID_ABOVE_HU = -300
_VESSEL_SHELL_MM = (1.5, 4.0)


def suppress_solid_core(canonical_ct: Volume, mask: Mask, margin_mm: float) -> Volume | None:
    """Return the scan around `mask` with its solid part as faint as its ground-glass halo; None without a halo."""
    mask = mask.replace_voxels(mask.voxels_kji & (canonical_ct.crop_to_mask(mask).voxels_kji > _SOLID_ABOVE_HU))
    if not mask.voxels_kji.any():
        return None
    region, distance_mm = _measure_distances(canonical_ct, mask, _LUNG_SHELL_MM[1])
    areas = np.count_nonzero(distance_mm == 0, axis=(1, 2))
    # The outer slices lie next to the nodule's caps, whose partial volume resembles ground glass.
    hu, distance_mm = (values[areas >= 0.8 * areas.max()] for values in (region.voxels_kji, distance_mm))
    halo_hu, lung_hu = (
        hu[(distance_mm > low) & (distance_mm <= high) & (hu < _SOLID_ABOVE_HU)]
        for low, high in (_HALO_SHELL_MM, _LUNG_SHELL_MM)
    )
    if not (halo_hu.size and lung_hu.size) or np.percentile(halo_hu, 35) - np.median(lung_hu) < _MIN_HALO_CONTRAST_HU:
        return None
    context = canonical_ct.crop_to_box(canonical_ct.grid.get_covering_box(mask.grid, margin_mm))
    context = context.replace_voxels(context.voxels_kji.astype(np.float32))
    core, distance_mm = _measure_distances(context, mask, _HALO_SHELL_MM[0])
    np.minimum(core.voxels_kji, np.median(halo_hu), out=core.voxels_kji, where=distance_mm <= _HALO_SHELL_MM[0])
    return context


def count_dense_continuations(canonical_ct: Volume, mask: Mask) -> int:
    """Return how many separate structures of at least half the mask's contrast run from it through a shell."""
    region, distance_mm = _measure_distances(canonical_ct, mask, _VESSEL_SHELL_MM[1])
    hu, is_inside = region.voxels_kji, distance_mm == 0
    level_hu = (np.percentile(hu, 20) + min(np.median(hu[is_inside]), 0)) / 2
    labels, _ = ndimage.label((hu > level_hu) & (distance_mm <= _VESSEL_SHELL_MM[1]), np.ones((3, 3, 3)))
    is_attached = np.isin(labels, np.setdiff1d(labels[is_inside], 0))
    return int(ndimage.label(is_attached & (distance_mm > _VESSEL_SHELL_MM[0]), np.ones((3, 3, 3)))[1])


def _measure_distances(canonical_ct: Volume, mask: Mask, margin_mm: float) -> tuple[Volume, FloatArray]:
    """Return a view of the scan within `margin_mm` of the mask's box, and each voxel's distance in mm from `mask`."""
    region = canonical_ct.crop_to_box(canonical_ct.grid.get_covering_box(mask.grid, margin_mm))
    outside = Mask(np.ones(region.grid.shape_kji, bool), region.ijk_to_lps)
    outside.crop_to_mask(mask).voxels_kji[mask.voxels_kji] = False
    return region, np.asarray(ndimage.distance_transform_edt(outside.voxels_kji, region.grid.spacing_kji_mm))
