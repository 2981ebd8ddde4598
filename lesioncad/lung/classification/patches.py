"""The input patches of the classification networks."""

import numpy as np
from numpy.typing import NDArray

from lesioncad.images.grid import FloatArray
from lesioncad.images.resampling import compute_resampling_weights
from lesioncad.lung.classification.slices import NoduleImages, NoduleSlices

CLASSIFIER_PATCH_SHAPE = (3, 40, 40)
_MARGIN_MM = 3.5
"""A wider margin would show the network the border of a training crop."""
_MARGIN_PX = 6


def extract_classifier_patches(images: NoduleImages) -> NDArray[np.float32]:
    """Return one patch per slice, with three channels: the slice, the projection and the mask.

    Everything beyond the margin is zero. A large nodule is downscaled to fit, and its mask is multiplied by the
    scale.
    """
    size_px = CLASSIFIER_PATCH_SHAPE[-1]
    mip_mask = images.mip.nodule_mask[0]
    scale = max(1.0, (max(mip_mask.any(axis=0).sum(), mip_mask.any(axis=1).sum()) + 2 * _MARGIN_PX) / size_px)
    channels = np.stack(
        np.broadcast_arrays(
            _normalise_within_margin(images.slices),
            _normalise_within_margin(images.mip),
            images.slices.nodule_mask * scale,
        ),
        1,
    )
    row_weights, column_weights = (
        compute_resampling_weights((size - 1 - scale * (size_px - 1)) / 2, scale, size_px, size, repeat_edge=False)
        for size in mip_mask.shape
    )
    return np.asarray(row_weights @ channels.astype(np.float32) @ column_weights.T)


def append_mirrored_patches(batch: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `batch` followed by its reflections about the anti-diagonal, for test-time augmentation."""
    return np.concatenate([batch, batch[..., ::-1, ::-1].swapaxes(-1, -2)])


def _normalise_within_margin(slices: NoduleSlices) -> FloatArray:
    """Return intensities near 0 for lung, 1 for soft tissue and up to 1.6 for calcium, and 0 beyond the margin."""
    return np.asarray((slices.hu.clip(max=600) + 900) / 900 * (_MARGIN_MM - slices.signed_distance_mm).clip(0, 1))
