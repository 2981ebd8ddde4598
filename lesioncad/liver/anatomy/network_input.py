"""The input that the vein and Couinaud networks share."""

import numpy as np

from lesioncad.images.grid import FloatArray, Grid
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume

RANGE_HU = (-200.0, 300.0)
SHAPE_MULTIPLE = 16


def build_anatomy_input(canonical_ct: Volume, liver_mask: Mask, parenchyma_hu: float, grid: Grid) -> FloatArray:
    """Return HU, `parenchyma_hu` and the liver mask on `grid`, shaped (3, k, j, i)."""
    image_hu = resample_volume(canonical_ct, grid, clip_range=RANGE_HU).voxels_kji
    in_liver = resample_volume(liver_mask, grid, fill_value=0).voxels_kji > 0.5
    return np.stack([image_hu, np.full_like(image_hu, parenchyma_hu), in_liver], dtype=np.float32)
