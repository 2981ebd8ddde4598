"""Spicule detection, so that a reader can check the spiculation prediction visually."""

import numpy as np
from scipy import ndimage

from lesioncad.images.grid import Grid, as_point
from lesioncad.images.ruler import Ruler
from lesioncad.lung.classification.margin import MarginMaps, blur_slices
from lesioncad.lung.classification.slices import CLASSIFIER_PIXEL_MM

_MIN_RIDGE_CURVATURE_HU = 14
_MIN_CONTRAST_HU = 90
_MIN_LENGTH_MM = 1.7
_MAX_DISTANCE_MM = 7.5
_MIN_RADIAL_COSINE = 0.7


def detect_spicules(mip_margin_maps: MarginMaps, grid: Grid) -> tuple[Ruler, ...]:
    """Return the bright radial ridges that start at the nodule. One that exceeds `_MAX_DISTANCE_MM` is a vessel."""
    smoothed_mask = (blur_slices(mip_margin_maps.slices.nodule_mask, 2.0) > 0.6) & mip_margin_maps.slices.nodule_mask
    if not smoothed_mask.any():
        return ()
    distance_map_mm = CLASSIFIER_PIXEL_MM * ndimage.distance_transform_edt(~smoothed_mask[0])
    ridge = (
        (mip_margin_maps.tangential_curvature > _MIN_RIDGE_CURVATURE_HU)
        & (mip_margin_maps.tangential_curvature > np.abs(mip_margin_maps.radial_curvature))
        & (mip_margin_maps.smoothed_hu > mip_margin_maps.lung_hu + _MIN_CONTRAST_HU)
    )
    ridge_labels, _ = ndimage.label((ridge & mip_margin_maps.free_margin_mask & ~smoothed_mask)[0], np.ones((3, 3)))
    spicules = []
    for rows, columns in ndimage.value_indices(ridge_labels, ignore_value=0).values():
        distances_mm = distance_map_mm[rows, columns]
        pixels = np.column_stack([np.zeros_like(rows), rows, columns])
        base, tip = (pixels[distances_mm == end].mean(axis=0) for end in (distances_mm.min(), distances_mm.max()))
        if (
            distances_mm.min() <= 2 * CLASSIFIER_PIXEL_MM
            and np.ptp(distances_mm)
            >= max(_MIN_LENGTH_MM, _MIN_RADIAL_COSINE * CLASSIFIER_PIXEL_MM * np.linalg.norm(tip - base))
            and mip_margin_maps.slices.signed_distance_mm[0, rows, columns].max() < _MAX_DISTANCE_MM
        ):
            spicules.append(Ruler(as_point(grid.map_kji_to_lps(base)), as_point(grid.map_kji_to_lps(tip))))
    return tuple(spicules)
