"""The spiculation paper's encoding of a nodule boundary as a 7 x 5 binary pattern."""

import numpy as np
from scipy import ndimage

from lesioncad.algorithms.snp import SpikeCounts
from lesioncad.algorithms.snp_network import TRAINS_PER_COLUMN
from lesioncad.images.resampling import compute_resampling_weights
from lesioncad.images.volume import compute_bounding_box
from lesioncad.lung.classification.slices import NoduleSlices

_PATTERN_SHAPE = (7, 5)


def compute_boundary_pattern(nodule_slice: NoduleSlices) -> SpikeCounts:
    """Return 7 rows of 5 cells over the mask's bounding box, with 1 in each cell that the boundary crosses."""
    mask = nodule_slice.nodule_mask[0][compute_bounding_box(nodule_slice.nodule_mask[0])]
    boundary = mask & ~ndimage.binary_erosion(mask)
    row_weights, column_weights = (
        compute_resampling_weights((size / cell_count - 1) / 2, size / cell_count, cell_count, size)
        for size, cell_count in zip(mask.shape, _PATTERN_SHAPE, strict=True)
    )
    return np.asarray(row_weights @ boundary @ column_weights.T > 0.1, np.int64)


def encode_boundary_pattern(nodule_slice: NoduleSlices) -> SpikeCounts:
    """Return the pattern in row-major order as three spike trains: its top, middle and bottom third."""
    return np.append(compute_boundary_pattern(nodule_slice), 0).reshape(TRAINS_PER_COLUMN, -1).T
