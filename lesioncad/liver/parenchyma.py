"""The attenuation of the parenchyma, and whether it shows contrast enhancement."""

import numpy as np
from scipy import ndimage

from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume

_SAMPLE_STRIDES_KJI = (slice(None, None, 2), slice(None, None, 3), slice(None, None, 3))
_SPACING_MM = 3.0
_EROSION_VOXELS = 2
# Unenhanced parenchyma measures up to about 70 HU, and its veins are darker.
_MIN_ENHANCED_HU = 80
_MIN_VEIN_CONTRAST_HU = 18
_VEIN_PERCENTILE = 99


def estimate_parenchyma_hu(ct: Volume, parenchyma_mask: Mask) -> float:
    """Return the median of a sample of the voxels in `parenchyma_mask`, or 0 if it is empty."""
    in_mask = parenchyma_mask.to_canonical_orientation().voxels_kji[_SAMPLE_STRIDES_KJI]
    values_hu = ct.crop_to_mask(parenchyma_mask).voxels_kji[_SAMPLE_STRIDES_KJI][in_mask]
    return float(np.median(values_hu)) if values_hu.size else 0.0


def detect_enhancement(canonical_ct: Volume, parenchyma_mask: Mask) -> bool | None:
    """Return whether the parenchyma or, in a fatty liver, its veins are enhanced. None if too little is imaged."""
    grid = parenchyma_mask.grid.create_respaced_grid([_SPACING_MM] * 3)
    in_liver = resample_volume(parenchyma_mask, grid, fill_value=0, average=False).voxels_kji > 0.5
    is_interior = ndimage.binary_erosion(in_liver, iterations=_EROSION_VOXELS)
    if not is_interior.any():
        return None
    values_hu = resample_volume(canonical_ct, grid).voxels_kji[is_interior]
    median_hu, vein_hu = np.percentile(values_hu, [50, _VEIN_PERCENTILE])
    has_enhanced_veins = vein_hu >= max(_MIN_ENHANCED_HU, median_hu + _MIN_VEIN_CONTRAST_HU)
    return bool(median_hu >= _MIN_ENHANCED_HU or has_enhanced_veins)
