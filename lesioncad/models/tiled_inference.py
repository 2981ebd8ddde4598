"""Runs a network over a volume of any depth in bounded memory."""

from collections.abc import Callable

import numpy as np

from lesioncad.images.grid import FloatArray, Grid
from lesioncad.progress import Progress, ignore_progress

SHAPE_MULTIPLE = 8
"""Every tiled network halves its input three times."""
_VOXELS_PER_TILE = 4_000_000
_OVERLAP_SLICES = 16


def run_tiled_inference(
    network: Callable[[FloatArray], FloatArray], voxels_kji: FloatArray, progress: Progress = ignore_progress
) -> FloatArray:
    """Return logits shaped (channels, k, j, i), computed in overlapping slabs whose borders are discarded."""
    depth = len(voxels_kji)
    slab_depth = max(2 * _OVERLAP_SLICES, _VOXELS_PER_TILE // voxels_kji[0].size // SHAPE_MULTIPLE * SHAPE_MULTIPLE)
    slab_logits = []
    for start in range(0, max(1, depth - _OVERLAP_SLICES), slab_depth - _OVERLAP_SLICES):
        progress(start / depth, "Running the network")
        tile = voxels_kji[start : start + slab_depth]
        logits = network(tile[None, None])[0]
        border = _OVERLAP_SLICES // 2 * logits.shape[1] // len(tile)
        slab_logits.append(logits[:, border if start else 0 : -border if start + slab_depth < depth else None])
    return np.concatenate(slab_logits, axis=1)


def create_half_resolution_grid(grid: Grid) -> Grid:
    """Return the output grid of a network that halves an input on `grid`."""
    return grid.create_subgrid([0.5] * 3, np.floor_divide(grid.shape_kji, 2), 2)
