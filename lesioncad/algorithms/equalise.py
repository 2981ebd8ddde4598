"""Histogram equalisation, global and adaptive, of images whose grey values run from 0 to 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def equalise_histogram(
    image: NDArray[Any], tiles_yx: tuple[int, int] = (1, 1), max_slope: float | None = None, bin_count: int = 256
) -> NDArray[np.float32]:
    """Return `image` with each grey value mapped to the fraction of its neighbourhood that is darker.

    `image` is shaped (..., rows, columns); the slices of a stack share their histograms. One tile
    is plain equalisation. With more, each pixel blends the maps of the four nearest tiles, which is
    adaptive equalisation (Pizer et al. 1987, doi:10.1016/S0734-189X(87)80186-X). `max_slope` limits
    the contrast: histograms are clipped at that multiple of a flat one, and the excess is spread evenly.
    """
    scaled = np.clip(image, 0, 1).astype(np.float32) * bin_count
    bins = np.minimum(scaled.astype(np.intp), bin_count - 1)
    (rows, columns), (height, width) = np.minimum(tiles_yx, image.shape[-2:]), image.shape[-2:]
    tile_indices = (np.arange(height) * rows // height)[:, None] * columns + np.arange(width) * columns // width
    counts = np.bincount((tile_indices * bin_count + bins).ravel(), minlength=rows * columns * bin_count).reshape(
        -1, bin_count
    )
    histograms = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
    if max_slope is not None:
        histograms = np.minimum(histograms, max_slope / bin_count)
        histograms += (1 - histograms.sum(axis=1, keepdims=True)) / bin_count
    cumulative, within_bin = histograms.cumsum(axis=1) - histograms, (scaled - bins).astype(np.float32)
    result = np.zeros(image.shape, np.float32)
    for row, row_weight in _compute_tile_weights(height, rows):
        for column, column_weight in _compute_tile_weights(width, columns):
            table_indices = (row[:, None] * columns + column) * bin_count + bins
            result += np.outer(row_weight, column_weight) * (
                cumulative.take(table_indices) + within_bin * histograms.take(table_indices)
            )
    return result


def _compute_tile_weights(size: int, tile_count: int) -> list[tuple[NDArray[np.intp], NDArray[np.float32]]]:
    """Return, for each pixel of an axis, the tiles whose centres enclose it, with their linear weights."""
    if tile_count == 1:
        return [(np.zeros(size, np.intp), np.ones(size, np.float32))]
    position = ((np.arange(size) + 0.5) * tile_count / size - 0.5).clip(0, tile_count - 1)
    lower_tile = np.minimum(position.astype(np.intp), tile_count - 2)
    weight = (position - lower_tile).astype(np.float32)
    return [(lower_tile, 1 - weight), (lower_tile + 1, weight)]
