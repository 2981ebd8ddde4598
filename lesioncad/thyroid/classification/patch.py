"""The tissue in and around a nodule, at a standard size and without burnt-in annotations."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from lesioncad.images.grid import FloatArray
from lesioncad.images.ultrasound import FrameMask, GreyFrame
from lesioncad.images.volume import compute_bounding_box

NORMALISED_DIAMETER_PX = 64
"""Every nodule is resampled to the area of a disc this wide, so no feature depends on the image's size."""
_MARGIN_PX = 14
_ANNOTATION_MARGIN_PX = 5
_ANNOTATION_CONTRAST = 7.5


@dataclass(frozen=True, eq=False)
class TissuePatch:
    """A patch with square pixels and depth along y."""

    brightness: FloatArray
    nodule_mask: FrameMask
    tissue_mask: FrameMask
    """False on calipers, text and the screen's border, and beyond the frame."""


def extract_tissue_patch(frame: GreyFrame, nodule_mask: FrameMask, pixel_aspect: float = 1.0) -> TissuePatch:
    step_x = 2 * math.sqrt(np.count_nonzero(nodule_mask) * pixel_aspect / math.pi) / NORMALISED_DIAMETER_PX
    steps_yx = np.array([step_x / pixel_aspect, step_x])
    bounds = np.array([(part.start, part.stop) for part in compute_bounding_box(nodule_mask)]).T
    corners = (bounds + np.outer([-1, 1], _MARGIN_PX * steps_yx)).clip(0, frame.shape)
    first, last = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
    crop = tuple(map(slice, first, last))
    size_xy = np.rint((corners[1] - corners[0]) / steps_yx).astype(int).clip(1)[::-1].tolist()

    def resize_to_patch(values: NDArray[np.generic]) -> NDArray[np.float32]:
        box = (corners - first)[:, ::-1].ravel().tolist()
        return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size_xy, Image.Resampling.BILINEAR, box))

    grey, inside = frame[crop], nodule_mask[crop]
    is_tissue = ~detect_burnt_in_annotations(grey, inside) & (inside | ~_detect_screen_border(grey))
    tissue_fraction = resize_to_patch(is_tissue)
    brightness, tissue = resize_to_patch(grey * is_tissue) / np.maximum(tissue_fraction, 1e-3), tissue_fraction > 0.5
    if tissue.any() and not tissue.all():
        # Filter kernels overlap the gaps, so each gap takes the nearest tissue's value.
        nearest = ndimage.distance_transform_edt(~tissue, return_distances=False, return_indices=True)
        brightness = brightness[tuple(nearest)]
    return TissuePatch(brightness, resize_to_patch(inside) > 0.5, tissue)


def detect_burnt_in_annotations(grey: GreyFrame, nodule_mask: FrameMask) -> FrameMask:
    """Return the mask of calipers and text, with a margin. Across the beam, no echo is as narrow or as sharp."""
    lateral_step = np.abs(np.diff(grey.astype(np.int16), axis=1, prepend=grey[:, :1]))
    threshold = max(_ANNOTATION_CONTRAST * float(lateral_step[nodule_mask].mean()), 0.2 * grey.max())
    thin, thick = (grey - ndimage.grey_opening(grey, size=(1, width)) > threshold for width in (3, 7))
    strokes = thin | (thick & (lateral_step > threshold))
    return np.asarray(ndimage.maximum_filter(strokes, 2 * _ANNOTATION_MARGIN_PX + 1))


def _detect_screen_border(grey: GreyFrame) -> FrameMask:
    """Return the mask of the screen's border, which is black or has no speckle."""
    local_max = ndimage.maximum_filter(grey, 5)
    is_flat = (local_max == ndimage.minimum_filter(grey, 5)) | (local_max <= 0.04 * grey.max())
    return np.asarray(ndimage.maximum_filter(is_flat, 9))
