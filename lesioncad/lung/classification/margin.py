"""Maps of a nodule's margin. A spicule has tangential curvature in the image; a smooth edge has radial curvature."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.images.grid import BoolArray, FloatArray
from lesioncad.lung.classification.slices import NoduleSlices

SHELL_BOUNDS_MM = ((-1.5, 0.0), (0.0, 1.0), (1.0, 2.0), (2.0, 3.0), (3.0, 4.5))
"""Signed distances from the mask's contour. The classifiers use nothing beyond the last."""

_SOFT_TISSUE_HU = 100
_WALL_ABOVE_HU = -300
_DEFAULT_LUNG_HU = -850.0
_MIN_CONTRAST_HU = 250.0


@dataclass(frozen=True)
class MarginMaps:
    """Maps shaped like `slices.hu`. Curvatures are second differences in HU."""

    slices: NoduleSlices
    smoothed_hu: FloatArray
    """Smoothed, and with calcium no brighter than soft tissue."""
    free_margin_mask: BoolArray
    """Away from chest wall, mediastinum, large vessels and the scan's edge."""
    lung_hu: float
    contrast_hu: float
    tangential_curvature: FloatArray
    """Curvature across the radius: positive on a bright radial line."""
    radial_curvature: FloatArray
    top_hat_hu: FloatArray
    """The contrast of structures under about 2 mm wide."""

    @property
    def normalised_intensity(self) -> FloatArray:
        """0 for the lung nearby and 1 for the nodule's core."""
        return (self.smoothed_hu - self.lung_hu) / self.contrast_hu


def blur_slices(images: NDArray[np.generic], sigma_px: float) -> FloatArray:
    """Return `images` after a Gaussian filter within each slice."""
    return np.asarray(ndimage.gaussian_filter(images, (0, sigma_px, sigma_px), output=np.float32, truncate=3))


def compute_margin_maps(slices: NoduleSlices) -> MarginMaps:
    hu = blur_slices(slices.hu.clip(max=_SOFT_TISSUE_HU), 0.6)
    is_bulk_tissue = ndimage.grey_opening(hu, size=(1, 7, 7)) > _WALL_ABOVE_HU
    free_margin_mask = ~ndimage.maximum_filter(is_bulk_tissue & (slices.signed_distance_mm > 1.5), size=(1, 5, 5))
    free_margin_mask &= ndimage.minimum_filter(slices.field_of_view_mask, 5)
    surrounding_hu = hu[slices.get_shell_mask(1.5, SHELL_BOUNDS_MM[-1][1]) & free_margin_mask]
    lung_hu = float(np.percentile(surrounding_hu, 25)) if surrounding_hu.size > 10 else _DEFAULT_LUNG_HU
    contrast_hu = max(float(np.median(hu[slices.core_mask])) - lung_hu, _MIN_CONTRAST_HU)

    distance_gradient = np.array(np.gradient(blur_slices(slices.signed_distance_mm, 1.5), axis=(1, 2)))
    normal_y, normal_x = distance_gradient / (np.hypot(*distance_gradient) + 1e-3)
    dy, dx = np.gradient(hu, axis=(1, 2))
    (dyy, dxy), dxx = np.gradient(dy, axis=(1, 2)), np.gradient(dx, axis=2)
    mixed = 2 * dxy * normal_y * normal_x
    tangential = mixed - dyy * normal_x**2 - dxx * normal_y**2
    radial = -mixed - dyy * normal_y**2 - dxx * normal_x**2
    top_hat_hu = hu - ndimage.grey_opening(hu, size=(1, 4, 4))
    return MarginMaps(slices, hu, free_margin_mask, lung_hu, contrast_hu, tangential, radial, top_hat_hu)
