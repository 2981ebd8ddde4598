"""A nodule's boundary and margin as spike trains, shaped (step, train), for the spiking classifier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.algorithms.snp import SpikeCounts
from lesioncad.images.grid import BoolArray, FloatArray
from lesioncad.lung.classification.margin import SHELL_BOUNDS_MM, MarginMaps, blur_slices
from lesioncad.lung.classification.slices import CLASSIFIER_PIXEL_MM

_SECTOR_COUNT = 16
_THRESHOLD_QUANTILES = (0.3, 0.65, 0.9)
_NOISE_HU = 3


def compute_sector_features(margin_maps: MarginMaps) -> FloatArray:
    """Return boundary and margin features, shaped (sector, feature); NaN where the chest wall covers a sector."""
    slices = margin_maps.slices
    rows, columns = (
        np.indices(margin_maps.smoothed_hu.shape[1:])
        - np.argwhere(slices.nodule_mask)[:, 1:].mean(axis=0)[:, None, None]
    )
    sector = ((np.arctan2(rows, columns) / (2 * np.pi) + 0.5) * _SECTOR_COUNT).astype(int) % _SECTOR_COUNT
    sector = np.broadcast_to(sector, margin_maps.smoothed_hu.shape)

    def compute_sector_means(values: NDArray[Any], mask: BoolArray) -> FloatArray:
        counts = np.bincount(sector[mask], minlength=_SECTOR_COUNT)
        return np.asarray(np.bincount(sector[mask], values[mask], _SECTOR_COUNT) / np.where(counts, counts, np.nan))

    boundary = slices.get_shell_mask(-CLASSIFIER_PIXEL_MM, CLASSIFIER_PIXEL_MM)
    radius_px = np.broadcast_to(np.hypot(rows, columns), margin_maps.smoothed_hu.shape)
    roughness = np.abs(blur_slices(slices.nodule_mask, 2.0) - blur_slices(slices.nodule_mask, 0.7))
    features = [
        compute_sector_means(radius_px, boundary),
        compute_sector_means(roughness, boundary),
        compute_sector_means(slices.hu, slices.nodule_mask),
    ]
    tangential, radial = np.abs(margin_maps.tangential_curvature), np.abs(margin_maps.radial_curvature)
    for bounds_mm in SHELL_BOUNDS_MM:
        shell = slices.get_shell_mask(*bounds_mm) & margin_maps.free_margin_mask
        features += [
            compute_sector_means(tangential, shell) / (compute_sector_means(radial, shell) + _NOISE_HU),
            compute_sector_means(margin_maps.top_hat_hu, shell),
        ]
    return np.column_stack(features)


def compute_firing_thresholds(examples: FloatArray) -> FloatArray:
    """Return three thresholds for each sector feature: its quantiles over all sectors of `examples`."""
    pooled = examples.reshape(-1, examples.shape[-1])
    return np.asarray(np.nanquantile(pooled, _THRESHOLD_QUANTILES, axis=0).T)


def encode_sector_features(sector_features: FloatArray, firing_thresholds: FloatArray) -> SpikeCounts:
    """Return one step per sector. Each feature feeds a column, whose three neurons spike above their thresholds."""
    return (sector_features[..., None] > firing_thresholds).reshape(len(sector_features), -1).astype(np.int64)
