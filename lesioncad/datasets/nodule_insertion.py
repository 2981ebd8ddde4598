"""Inserts real nodules into real lungs.

Public nodule crops end a slice or two beyond the nodule, so a network trained on them alone infers the nodule's size
from the crop's. Insertion transfers only the nodule's attenuation in excess of the surrounding lung.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.images.grid import Point
from lesioncad.images.measurements import compute_centre_lps_mm
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box

_LUNG_HU, _TISSUE_HU = -850.0, 40.0
# The maximum excess HU of a blurred edge, by distance in voxels from the mask. Any more is chest wall or vessel.
_EDGE_VOXELS, _EDGE_HU = (0, 0.99, 1, 2, 3, 4), (4000, 4000, 480, 200, 80, 0)


def compute_excess_hu(crop_hu: NDArray[Any], nodule_mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Return the HU of the nodule and its edge above the surrounding lung; zero elsewhere."""
    distance_voxels = ndimage.distance_transform_edt(~nodule_mask)
    aerated_hu = crop_hu[(distance_voxels > 2) & (crop_hu < -600)]
    limit_hu = np.interp(distance_voxels, _EDGE_VOXELS, _EDGE_HU)
    excess = crop_hu - (np.median(aerated_hu) if aerated_hu.size else _LUNG_HU)
    return np.asarray(np.clip(excess, -limit_hu, limit_hu), np.float32)


def blend_excess_hu[Array: Any](background_hu: Array, excess_hu: Array) -> Array:
    """Add `excess_hu` in proportion to the background's air fraction, so that vessels and pleura merge with it."""
    air_fraction = ((background_hu - _TISSUE_HU) / (_LUNG_HU - _TISSUE_HU)).clip(0, 1.15)
    result: Array = background_hu + excess_hu * air_fraction
    return result


def insert_nodule(background_ct: Volume, nodule_ct: Volume, nodule_mask: Mask, site_lps_mm: Point) -> Mask:
    """Insert a nodule near `site_lps_mm` by modifying `background_ct` in place, and return its mask there.

    Both scans must be in canonical orientation. The site is rounded to a voxel centre, so that the nodule's slices
    align with the background's and are not blurred by interpolation.
    """
    matrix = background_ct.ijk_to_lps.copy()
    matrix[:3, :3] *= (nodule_ct.grid.spacing_kji_mm / background_ct.grid.spacing_kji_mm)[::-1]
    excess = Volume(compute_excess_hu(nodule_ct.voxels_kji, nodule_mask.voxels_kji), matrix)
    anchor_kji = nodule_ct.grid.map_lps_to_kji(compute_centre_lps_mm(nodule_mask)).round()
    target_lps_mm = background_ct.grid.map_kji_to_lps(background_ct.grid.map_lps_to_kji(site_lps_mm).round())
    matrix[:3, 3] += target_lps_mm - excess.grid.map_kji_to_lps(anchor_kji)
    site = background_ct.crop_to_box(background_ct.grid.get_covering_box(excess.grid))
    site.voxels_kji[:] = blend_excess_hu(site.voxels_kji, resample_volume(excess, site.grid, fill_value=0).voxels_kji)
    nodule_fraction = resample_volume(excess.replace_voxels(nodule_mask.voxels_kji), site.grid, fill_value=0).voxels_kji
    return crop_to_bounding_box(site.replace_voxels(nodule_fraction >= min(0.5, nodule_fraction.max())))
