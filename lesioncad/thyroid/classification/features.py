"""The thyroid classifiers' features. None depends on the image's size, gain or burnt-in annotations."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lesioncad.algorithms.equalise import equalise_histogram
from lesioncad.algorithms.glcm import compute_cooccurrence_matrix, compute_texture_features
from lesioncad.algorithms.shape import compute_shape_features
from lesioncad.algorithms.speckle import apply_lee_filter
from lesioncad.images.grid import FloatArray
from lesioncad.images.ultrasound import FrameMask, GreyFrame
from lesioncad.images.volume import compute_bounding_box
from lesioncad.thyroid.classification.patch import TissuePatch, extract_tissue_patch

_GREY_LEVELS, _PAIR_DISTANCE_PX = 16, 2
_SCALES_PX = (0.7, 1.5, 3, 6)
"""Finer detail than this would depend on the image's resolution."""
_MIN_PIXEL_COUNT, _MIN_EXTENT = 100, 0.2
_DIMENSIONLESS_FEATURES = ("height_to_width", "solidity", "extent", "compactness", "axis_ratio")


@dataclass(frozen=True)
class ThyroidFeatures:
    shape: dict[str, float]
    texture: dict[str, float]
    echo: dict[str, float]
    """Like `texture`, empty for a mask that is too small, too thin or without any echo."""

    @property
    def glcm_and_shape(self) -> dict[str, float]:
        """The co-occurrence features, and the shape features that have no unit."""
        return self.texture | {name: self.shape[name] for name in _DIMENSIONLESS_FEATURES}

    @property
    def sonographic(self) -> dict[str, float]:
        """The echo and shape features that correspond to a radiologist's descriptors."""
        return self.echo | {name: self.shape[name] for name in _DIMENSIONLESS_FEATURES[:3]}


def extract_thyroid_features(frame: GreyFrame, nodule_mask: FrameMask, pixel_aspect: float = 1.0) -> ThyroidFeatures:
    cropped_mask = nodule_mask[compute_bounding_box(nodule_mask)]
    shape = compute_shape_features(cropped_mask, pixel_aspect)
    if np.count_nonzero(cropped_mask) < _MIN_PIXEL_COUNT or shape["extent"] < _MIN_EXTENT:
        return ThyroidFeatures(shape, {}, {})
    patch = extract_tissue_patch(frame, nodule_mask, pixel_aspect)
    tissue_values = patch.brightness[patch.nodule_mask & patch.tissue_mask]
    if tissue_values.size < np.count_nonzero(patch.nodule_mask) / 4 or np.ptp(tissue_values) < 0.5:
        return ThyroidFeatures(shape, {}, {})
    return ThyroidFeatures(shape, _compute_glcm_features(patch), _compute_echo_features(patch))


def _compute_glcm_features(patch: TissuePatch) -> dict[str, float]:
    filtered = apply_lee_filter(patch.brightness)
    levels = (equalise_histogram(filtered / filtered.max(), max_slope=1.5, bin_count=32) * _GREY_LEVELS).clip(
        0, _GREY_LEVELS - 1
    )
    inside = patch.nodule_mask & patch.tissue_mask
    return compute_texture_features(
        compute_cooccurrence_matrix(levels.astype(int), inside, _GREY_LEVELS, _PAIR_DISTANCE_PX)
    )


def _compute_echo_features(patch: TissuePatch) -> dict[str, float]:
    # Signed distance from the contour, positive outside; NaN excludes non-tissue pixels from every band.
    distance_px = ndimage.distance_transform_edt(~patch.nodule_mask) - ndimage.distance_transform_edt(patch.nodule_mask)
    normal_yx = np.array(np.gradient(ndimage.gaussian_filter(distance_px, 1.5)))
    distance_px[~patch.tissue_mask] = np.nan
    context_values = patch.brightness[distance_px <= 12]
    standardised = (patch.brightness - context_values.mean()) / context_values.std()
    blurred = [ndimage.gaussian_filter(standardised, scale) for scale in _SCALES_PX]
    inside = patch.brightness[distance_px < 0]
    is_fluid = blurred[1] * context_values.std() + context_values.mean() < 0.4 * np.percentile(context_values, 75)
    return {
        "echo_ratio": float(np.log(inside.mean() / context_values.mean())),
        "variation": float(inside.std() / inside.mean()),
        "fluid_share": _compute_masked_mean(is_fluid, distance_px < -4),
        **_compute_interior_features(standardised, blurred, distance_px),
        **_compute_margin_features(standardised, blurred[1], distance_px, normal_yx),
    }


def _compute_interior_features(
    standardised: FloatArray, blurred: list[FloatArray], distance_px: FloatArray
) -> dict[str, float]:
    """Return statistics of the interior. Bright foci skew the band-pass of their size up, and small cysts down."""
    core = distance_px < max(-4.0, float(np.nanmin(distance_px)) / 2)
    fine, middle, coarse = ((finer - coarser)[core] for finer, coarser in pairwise(blurred))
    vertical_std, horizontal_std = (np.gradient(blurred[0], axis=axis)[core].std() for axis in (0, 1))
    values = standardised[distance_px < 0]
    return {
        "spread": float(values.std()),
        "skew": _compute_moment(standardised[core], 3),
        "fine_foci": _compute_moment(fine, 3),
        "middle_foci": _compute_moment(middle, 3),
        "coarse_foci": _compute_moment(coarse, 3),
        "peakedness": _compute_safe_log(_compute_moment(middle, 4)),
        "mottling": _compute_safe_log(middle.std()),
        "layering": _compute_safe_log(vertical_std) - _compute_safe_log(horizontal_std),
        "brightening_with_depth": float(
            np.mean(_standardise_values(np.nonzero(distance_px < 0)[0]) * _standardise_values(values))
        ),
    }


def _compute_margin_features(
    standardised: FloatArray, smoothed: FloatArray, distance_px: FloatArray, normal_yx: FloatArray
) -> dict[str, float]:
    gradient_yx = np.array(np.gradient(smoothed))
    normal_gradient = (gradient_yx * normal_yx).sum(axis=0)
    relative = standardised - _compute_masked_mean(standardised, distance_px < 0)
    is_outer_band, is_lateral = (distance_px > 2) & (distance_px <= 12), np.abs(normal_yx[1]) > 0.7
    inner, boundary, outer = (
        _compute_masked_mean(relative, (distance_px > low) & (distance_px <= high))
        for low, high in ((-16, -8), (-3, 0), (3, 7))
    )
    edge = np.abs(distance_px) <= 6
    return {
        "contrast_beside": _compute_masked_mean(relative, is_outer_band & is_lateral),
        "contrast_above": _compute_masked_mean(relative, is_outer_band & (normal_yx[0] < -0.7)),
        "contrast_below": _compute_masked_mean(relative, is_outer_band & (normal_yx[0] > 0.7)),
        "margin_sharpness": _compute_masked_mean(normal_gradient, (np.abs(distance_px) <= 3) & is_lateral),
        "margin_alignment": _compute_masked_mean(normal_gradient**2, edge)
        / (_compute_masked_mean((gradient_yx**2).sum(axis=0), edge) + 1e-9),
        "halo": boundary - (inner + outer) / 2,
    }


def _compute_masked_mean(values: FloatArray | FrameMask, mask: FrameMask) -> float:
    return float(values[mask].mean()) if mask.any() else 0.0


def _standardise_values(values: FloatArray | NDArray[np.intp]) -> FloatArray:
    return np.asarray((values - values.mean()) / (values.std() + 1e-9))


def _compute_moment(values: FloatArray, order: int) -> float:
    """Return the standardised moment of `order`."""
    return float(np.mean(_standardise_values(values) ** order))


def _compute_safe_log(value: float | np.floating) -> float:
    return float(np.log(value + 1e-6))
