"""The features of a nodule's size, core, shape and margin."""

import numpy as np
from scipy import ndimage

from lesioncad.images.grid import BoolArray, FloatArray
from lesioncad.lung.classification.margin import SHELL_BOUNDS_MM, MarginMaps, blur_slices

_IN_PLANE_CONNECTIVITY = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
_MIN_RIDGE_CURVATURE_HU = 20
_PRIOR_PIXEL_COUNT = 3


def compute_size_features(volume_mm3: float, long_axis_mm: float, short_axis_mm: float) -> FloatArray:
    return np.log([volume_mm3, long_axis_mm, short_axis_mm])


def compute_margin_features(margin_maps: MarginMaps) -> FloatArray:
    """Return the attenuation, shape and shell features of a nodule's slices or of its projection."""
    slices = margin_maps.slices
    inside_hu, core_hu = slices.hu[slices.nodule_mask], margin_maps.smoothed_hu[slices.core_mask]
    features = [
        margin_maps.lung_hu,
        np.median(core_hu),
        core_hu.std(),
        margin_maps.smoothed_hu[slices.nodule_mask].mean(),
        np.percentile(inside_hu, 90).clip(0, 500),
        np.sqrt(np.mean(inside_hu > 200)),
        margin_maps.free_margin_mask[slices.get_shell_mask(0, 1.5)].mean(),
        *_compute_region_features(slices.nodule_mask, margin_maps.free_margin_mask),
        *_compute_region_features(_segment_bright_region(margin_maps, 0.25), margin_maps.free_margin_mask),
        *_compute_region_features(_segment_bright_region(margin_maps, 0.55), margin_maps.free_margin_mask),
    ]
    brightness = margin_maps.normalised_intensity
    for bounds_mm in SHELL_BOUNDS_MM:
        shell = slices.get_shell_mask(*bounds_mm) & margin_maps.free_margin_mask
        tangential = margin_maps.tangential_curvature[shell]
        features += [
            _compute_regularised_mean(brightness[shell], 0.2),
            np.log(
                _compute_regularised_mean(np.abs(tangential), 10)
                / _compute_regularised_mean(np.abs(margin_maps.radial_curvature[shell]), 10)
            ),
            np.log(_compute_regularised_mean(tangential.clip(0), 5)),
            np.log(_compute_regularised_mean(margin_maps.top_hat_hu[shell], 20)),
            np.log1p(np.sum(tangential > _MIN_RIDGE_CURVATURE_HU) / len(shell)),
        ]
    return np.array(features, float)


def _compute_regularised_mean(values: FloatArray, prior_mean: float) -> float:
    """Return the mean, shrunk towards `prior_mean` where the chest wall leaves few pixels."""
    return float(values.sum() + _PRIOR_PIXEL_COUNT * prior_mean) / (values.size + _PRIOR_PIXEL_COUNT)


def _segment_bright_region(margin_maps: MarginMaps, threshold: float) -> BoolArray:
    """Return the pixels above `threshold` that are connected to the nodule, which depend little on its mask."""
    slices = margin_maps.slices
    bright = (
        (margin_maps.normalised_intensity > threshold)
        & (slices.signed_distance_mm < 4)
        & (margin_maps.free_margin_mask | slices.nodule_mask)
    )
    labels, _ = ndimage.label(bright | slices.core_mask, _IN_PLANE_CONNECTIVITY)
    return np.isin(labels, labels[slices.nodule_mask & (labels > 0)])


def _compute_region_features(region: BoolArray, free_margin_mask: BoolArray) -> list[float]:
    """Return the logarithms of area, compactness, roughness, and the areas of protrusions and of notches."""
    slice_count, smoothed = len(region), blur_slices(region, 2.0)
    edge, smoothed_edge = (
        np.hypot(*np.gradient(blurred, axis=(1, 2))) for blurred in (blur_slices(region, 0.7), smoothed)
    )
    area = region.sum() / slice_count + 1
    return [
        np.log(area),
        np.log((edge.sum() / slice_count + 1) ** 2 / area),
        np.log(
            (edge[free_margin_mask].sum() + _PRIOR_PIXEL_COUNT)
            / (smoothed_edge[free_margin_mask].sum() + _PRIOR_PIXEL_COUNT)
        ),
        np.log1p(np.sum(region & (smoothed < 0.35) & free_margin_mask) / slice_count),
        np.log1p(np.sum(~region & (smoothed > 0.5) & free_margin_mask) / slice_count),
    ]
