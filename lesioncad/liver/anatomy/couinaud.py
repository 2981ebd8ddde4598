"""Couinaud segments: a label map of 1 to 8 on the grid of the liver's mask, lesions included."""

import numpy as np
from scipy import ndimage

from lesioncad.guidelines.brisbane import SEGMENT_NUMBERS
from lesioncad.images.grid import FloatArray, Grid
from lesioncad.images.label_maps import extend_labels, resample_labels
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume
from lesioncad.liver.anatomy.network_input import SHAPE_MULTIPLE, build_anatomy_input
from lesioncad.models.names import COUINAUD_MODEL
from lesioncad.models.store import ModelStore

SPACING_MM = 5.0
PATCH_SHAPE_KJI = (48, 48, 64)
"""Centred on the liver's centroid. Inference enlarges it for a liver that does not fit."""
_EXTENSION_SPACING_MM = 3.0
_BOUNDARY_SPACING_MM = 1.5


def segment_couinaud(canonical_ct: Volume, liver_mask: Mask, parenchyma_hu: float, models: ModelStore) -> Volume:
    """Return the segments of a whole liver. `liver_mask` is in canonical orientation."""
    grid = _create_patch_grid(liver_mask)
    channels = build_anatomy_input(canonical_ct, liver_mask, parenchyma_hu, grid)
    logits = models.load_network(COUINAUD_MODEL)(channels[None])[0, : len(SEGMENT_NUMBERS)]
    _suppress_islands(logits, in_liver=channels[-1] > 0)
    labels = _interpolate_argmax(logits, grid, liver_mask.grid.create_respaced_grid([_BOUNDARY_SPACING_MM] * 3))
    native_labels = resample_labels(labels, liver_mask.grid, repeat_edge=True).voxels_kji
    segments: Volume = liver_mask.replace_voxels(native_labels * liver_mask.voxels_kji)
    return segments


def fit_segments_to_liver(segments: Volume, liver_mask: Mask) -> Volume | None:
    """Return `segments` for an edited `liver_mask`: added voxels take the nearest segment. None if none overlaps."""
    labels = resample_labels(segments.to_canonical_orientation(), liver_mask.grid).voxels_kji * liver_mask.voxels_kji
    fitted: Volume = liver_mask.replace_voxels(labels)
    if np.count_nonzero(labels) < np.count_nonzero(liver_mask.voxels_kji):
        coarse = resample_labels(fitted, liver_mask.grid.create_respaced_grid([_EXTENSION_SPACING_MM] * 3))
        if not coarse.voxels_kji.any():
            return None
        nearest = resample_labels(extend_labels(coarse), liver_mask.grid, repeat_edge=True).voxels_kji
        np.copyto(labels, nearest, where=liver_mask.voxels_kji & (labels == 0))
    return fitted


def _create_patch_grid(liver_mask: Mask) -> Grid:
    coarse = resample_labels(liver_mask, liver_mask.grid.create_respaced_grid([SPACING_MM] * 3))
    voxels_kji = np.argwhere(coarse.voxels_kji)
    centroid_kji = voxels_kji.mean(0)
    # A thin tip may extend two voxels beyond the patch, and takes the labels at its edge.
    min_shape_kji = 2 * (np.abs(voxels_kji - centroid_kji).max(0) - 2)
    shape_kji = np.maximum(PATCH_SHAPE_KJI, np.ceil(min_shape_kji / SHAPE_MULTIPLE) * SHAPE_MULTIPLE)
    return coarse.grid.create_patch_grid(coarse.grid.map_kji_to_lps(centroid_kji), shape_kji, [SPACING_MM] * 3)


def _suppress_islands(logits: FloatArray, in_liver: np.ndarray) -> None:
    """Lower each segment's logit in all but its largest connected component."""
    labels = (logits.argmax(0) + 1) * in_liver
    for index, box in enumerate(ndimage.find_objects(labels)):
        if box:
            components, count = ndimage.label(labels[box] == index + 1, np.ones((3, 3, 3)))
            if count > 1:
                is_island = (components > 0) & (components != np.bincount(components.ravel())[1:].argmax() + 1)
                logits[index][box][is_island] = logits[:, *box][:, is_island].min(0)


def _interpolate_argmax(logits: FloatArray, grid: Grid, target_grid: Grid) -> Volume:
    labels, maximum = np.zeros(target_grid.shape_kji, np.uint8), np.full(target_grid.shape_kji, -np.inf, np.float32)
    for label, logit in enumerate(logits, 1):
        interpolated = resample_volume(Volume(logit, grid.ijk_to_lps), target_grid).voxels_kji
        np.copyto(labels, label, where=interpolated > maximum)
        np.maximum(maximum, interpolated, out=maximum)
    return Volume(labels, target_grid.ijk_to_lps)
