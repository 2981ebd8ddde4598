"""Segmentation metrics. Masks are Boolean arrays on one grid."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lesioncad.images.grid import BoolArray, FloatArray, Grid
from lesioncad.images.volume import compute_bounding_box


@dataclass(frozen=True)
class SegmentationMetrics:
    """The metrics of the SLIVER07 and LiTS challenges. A metric that is undefined for an empty mask is NaN."""

    dice: float
    voe: float
    """Volumetric overlap error: 1 minus the intersection over union."""
    rvd: float
    """Relative volume difference, positive if the prediction is larger than the reference."""
    asd_mm: float
    """Average symmetric surface distance."""
    msd_mm: float
    """Maximum symmetric surface distance."""


def compute_dice(first_mask: BoolArray, second_mask: BoolArray) -> float:
    return 2 * _count_voxels(first_mask & second_mask) / max(1, _count_voxels(first_mask) + _count_voxels(second_mask))


def compute_jaccard(first_mask: BoolArray, second_mask: BoolArray) -> float:
    """Return the intersection over union, also called the area overlap measure (AOM)."""
    return _count_voxels(first_mask & second_mask) / max(1, _count_voxels(first_mask | second_mask))


def compute_segmentation_metrics(
    predicted_mask: BoolArray, reference_mask: BoolArray, grid: Grid
) -> SegmentationMetrics:
    box = compute_bounding_box(predicted_mask | reference_mask)
    predicted_mask, reference_mask = predicted_mask[box], reference_mask[box]
    asd_mm = msd_mm = math.nan
    if predicted_mask.any() and reference_mask.any():
        predicted_surface, reference_surface = (
            _find_surface_points_mm(predicted_mask, grid),
            _find_surface_points_mm(reference_mask, grid),
        )
        distances_mm = np.concatenate(
            [
                KDTree(reference_surface).query(predicted_surface)[0],
                KDTree(predicted_surface).query(reference_surface)[0],
            ]
        )
        asd_mm, msd_mm = float(distances_mm.mean()), float(distances_mm.max())
    rvd = _count_voxels(predicted_mask) / _count_voxels(reference_mask) - 1 if reference_mask.any() else math.nan
    return SegmentationMetrics(
        compute_dice(predicted_mask, reference_mask),
        1 - compute_jaccard(predicted_mask, reference_mask),
        rvd,
        asd_mm,
        msd_mm,
    )


def compute_lesion_coverage(
    lesion_mask: BoolArray, covering_mask: BoolArray, grid: Grid
) -> tuple[FloatArray, FloatArray]:
    """Return each connected lesion's equivalent diameter in mm, and its fraction inside `covering_mask`."""
    if not lesion_mask.any():
        return np.empty(0), np.empty(0)
    box = compute_bounding_box(lesion_mask)
    labels = ndimage.label(lesion_mask[box], np.ones((3, 3, 3)))[0][lesion_mask[box]] - 1
    voxel_counts = np.bincount(labels)
    covered_counts = np.bincount(labels, covering_mask[box][lesion_mask[box]])
    return np.cbrt(6 / np.pi * grid.voxel_volume_mm3 * voxel_counts), covered_counts / voxel_counts


def _find_surface_points_mm(voxels: BoolArray, grid: Grid) -> FloatArray:
    return grid.map_kji_to_lps(np.argwhere(voxels & ~ndimage.binary_erosion(voxels)))


def _count_voxels(voxels: BoolArray) -> int:
    return int(np.count_nonzero(voxels))
