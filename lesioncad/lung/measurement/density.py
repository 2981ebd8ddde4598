"""Density, solid part and calcification, from Hounsfield units alone."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lesioncad.guidelines.nodule import Density
from lesioncad.images.masks import get_largest_component
from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.volume import Mask, Volume
from lesioncad.lung.classification.slices import CLASSIFIER_PIXEL_MM, NoduleSlices

_LUNG_HU, _SOLID_HU, _CALCIUM_HU = -850, -300, 300
_SOLID_TOLERANCE_HU = 80
_IN_PLANE_BLUR_MM = 1.0
_SOLID_FRACTION = 0.7
_CALCIFIED_FRACTION = 0.25
_MIN_PART_SOLID_DIAMETER_MM = 6
"""Below this, a solid part cannot be distinguished from the rest (Fleischner Society, 2017)."""
_IN_PLANE_CROSS = ndimage.generate_binary_structure(2, 1)[None]


@dataclass(frozen=True)
class DensityMeasurement:
    density: Density
    solid_part_mask: Mask | None
    calcified: bool
    solid_part_range_mm: tuple[float, float, float]


def measure_density(ct: Volume, mask: Mask, slices: NoduleSlices, slice_thickness_mm: float) -> DensityMeasurement:
    """Classify the density of the nodule's core, excluding its blurred edge and any cavity."""
    core_hu = slices.hu[slices.core_mask]
    diameter_mm = 2 * CLASSIFIER_PIXEL_MM * np.sqrt(slices.nodule_mask.sum(axis=(1, 2)).max() / np.pi)
    # A small solid nodule fills only part of a thick slice, and would be classified as ground glass.
    fill_fraction = min(1.0, diameter_mm / 2 / (slice_thickness_mm + _IN_PLANE_BLUR_MM))
    solid_hu = _LUNG_HU + fill_fraction * (_SOLID_HU - _LUNG_HU)
    solid_fraction = np.count_nonzero(core_hu > solid_hu) / max(1, int(np.count_nonzero(core_hu > _LUNG_HU)))
    solid_parts = [_segment_solid_part(ct, mask, solid_hu + sign * _SOLID_TOLERANCE_HU) for sign in (1, 0, -1)]
    solid_part = solid_parts[1]
    if diameter_mm < _MIN_PART_SOLID_DIAMETER_MM:
        density = Density.SOLID if solid_fraction >= 1 - _SOLID_FRACTION else Density.GROUND_GLASS
    elif solid_fraction >= _SOLID_FRACTION:
        density = Density.SOLID
    else:
        density = Density.PART_SOLID if solid_part else Density.GROUND_GLASS
    lower_mm, nominal_mm, upper_mm = (
        math.cbrt(6 / math.pi * compute_volume_mm3(part)) if part else 0.0 for part in solid_parts
    )
    is_calcified = bool(np.mean(core_hu > _CALCIUM_HU) >= _CALCIFIED_FRACTION)
    return DensityMeasurement(density, solid_part, is_calcified, (lower_mm, nominal_mm, upper_mm))


def _segment_solid_part(ct: Volume, mask: Mask, solid_hu: float) -> Mask | None:
    """Return the largest component above `solid_hu`, after an opening that removes noise and thin vessels."""
    mask = mask.to_canonical_orientation()
    is_solid = (ct.crop_to_mask(mask).voxels_kji > solid_hu) & mask.voxels_kji
    return get_largest_component(mask.replace_voxels(ndimage.binary_opening(is_solid, _IN_PLANE_CROSS)))
