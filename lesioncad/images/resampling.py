"""Resampling between parallel grids, one matrix product per axis."""

import numpy as np
from numpy.typing import NDArray

from lesioncad.images.grid import Grid
from lesioncad.images.volume import Volume

_VOXELS_PER_CHUNK = 2_000_000


def compute_resampling_weights(
    first_position: float,
    step: float,
    output_size: int,
    input_size: int,
    *,
    repeat_edge: bool = True,
    average: bool = True,
) -> NDArray[np.float32]:
    """Return the (output_size, input_size) matrix that resamples an axis: linear to enlarge, by area to shrink.

    With `repeat_edge`, samples beyond the ends repeat the edge; without it, their weights sum to less than 1.
    """
    centres = (first_position + step * np.arange(output_size))[:, None]
    if repeat_edge:
        centres = centres.clip(0, input_size - 1)
    half_width, indices = max(abs(step) if average else 0, 1.0) / 2, np.arange(input_size)
    overlap = (np.minimum(centres + half_width, indices + 0.5) - np.maximum(centres - half_width, indices - 0.5)).clip(
        0
    )
    weights: NDArray[np.float32] = (
        overlap / (overlap.sum(1, keepdims=True) if repeat_edge else 2 * half_width)
    ).astype("f4")
    return weights


def resample_volume(
    volume: Volume,
    target_grid: Grid,
    *,
    fill_value: float | None = None,
    clip_range: tuple[float, float] | None = None,
    average: bool = True,
) -> Volume:
    """Return `volume` as float32 on `target_grid`, whose axes must be parallel to the volume's.

    Values are clipped to `clip_range` before they are averaged; without `average` they are interpolated at
    voxel centres. Outside the volume they are `fill_value`, or repeat the edge if that is None. Only the voxels
    that `target_grid` covers are read, in chunks of slices.
    """
    margin_mm = float(max(*target_grid.spacing_kji_mm, *volume.grid.spacing_kji_mm))
    source = volume.crop_to_box(volume.grid.get_covering_box(target_grid, margin_mm))
    if not source.voxels_kji.size:
        return Volume(np.full(target_grid.shape_kji, fill_value or 0, np.float32), target_grid.ijk_to_lps)
    first, second = source.grid.map_lps_to_kji(target_grid.map_kji_to_lps([[0, 0, 0], [1, 1, 1]]))
    weights_k, weights_j, weights_i = (
        compute_resampling_weights(*axis, repeat_edge=fill_value is None, average=average)
        for axis in zip(first, second - first, target_grid.shape_kji, source.grid.shape_kji, strict=True)
    )
    result = np.zeros(target_grid.shape_kji, np.float32)
    slices_per_chunk = max(1, _VOXELS_PER_CHUNK // max(source.voxels_kji[0].size, result[0].size))
    for start in range(0, len(source.voxels_kji), slices_per_chunk):
        chunk = source.voxels_kji[start : start + slices_per_chunk].astype(np.float32, order="C")
        if clip_range:
            chunk.clip(*clip_range, out=chunk)
        if fill_value:
            chunk -= fill_value
        # One large product would wake BLAS's threads, which then spin while the network needs the cores.
        planes = weights_j @ (chunk @ weights_i.T)
        weights = weights_k[:, start : start + slices_per_chunk]
        if (output_indices := np.flatnonzero(weights.any(axis=1))).size:
            output_slices = slice(output_indices[0], output_indices[-1] + 1)
            result[output_slices] += (weights[output_slices] @ planes.swapaxes(0, 1)).swapaxes(0, 1)
    if fill_value:
        result += fill_value
    return Volume(result, target_grid.ijk_to_lps)
