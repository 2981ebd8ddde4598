"""Grey-level co-occurrence inside a mask: Haralick et al. 1973, doi:10.1109/TSMC.1973.4309314."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.algorithms.arrays import BoolArray

DIRECTIONS_YX = ((0, 1), (1, 1), (1, 0), (1, -1))


def compute_cooccurrence_matrix(
    grey_levels: NDArray[Any], mask: BoolArray, level_count: int, distance_px: int = 1
) -> NDArray[np.float64]:
    """Return the symmetric matrix of pixel pairs inside `mask`, pooled over four directions and summing to 1.

    `grey_levels` are integers below `level_count`. A mask without any pair gives zeros.
    """
    height, width = mask.shape
    masked_levels = np.where(mask, grey_levels, level_count).astype(np.intp)
    padded = np.pad(masked_levels, distance_px, constant_values=level_count)
    pair_counts = np.zeros((level_count + 1) ** 2)
    for top, left in distance_px * (1 + np.array(DIRECTIONS_YX)):
        neighbours = padded[top : top + height, left : left + width]
        pair_counts += np.bincount((masked_levels * (level_count + 1) + neighbours).ravel(), minlength=pair_counts.size)
    matrix = pair_counts.reshape(level_count + 1, -1)[:level_count, :level_count]
    return np.asarray((matrix + matrix.T) / max(2 * matrix.sum(), 1))


def compute_texture_features(matrix: NDArray[np.float64]) -> dict[str, float]:
    """Return the 13 features of a symmetric matrix, with grey levels counted from 1 and entropies in nats."""
    row = np.broadcast_to(np.arange(1, len(matrix) + 1)[:, None], matrix.shape)
    column = row.T
    sum_distribution = np.bincount((row + column).ravel(), matrix.ravel())
    difference_distribution = np.bincount(np.abs(row - column).ravel(), matrix.ravel())

    def compute_expectation(values: NDArray[Any]) -> float:
        return float(np.sum(values * matrix))

    mean, difference = compute_expectation(row), np.abs(row - column)
    variance, centred_sum = compute_expectation((row - mean) ** 2), row + column - 2 * mean
    return {
        "correlation": compute_expectation((row - mean) * (column - mean)) / variance if variance > 1e-12 else 1.0,
        "contrast": compute_expectation(difference**2),
        "energy": compute_expectation(matrix),
        "entropy": _compute_entropy(matrix),
        "homogeneity": compute_expectation(1 / (1 + difference**2)),
        "sum_of_squares": variance,
        "sum_average": 2 * mean,
        "sum_entropy": _compute_entropy(sum_distribution),
        "sum_variance": compute_expectation(centred_sum**2),
        "difference_entropy": _compute_entropy(difference_distribution),
        "difference_variance": compute_expectation((difference - compute_expectation(difference)) ** 2),
        "cluster_shade": compute_expectation(centred_sum**3),
        "cluster_prominence": compute_expectation(centred_sum**4),
    }


def _compute_entropy(probabilities: NDArray[Any]) -> float:
    non_zero = probabilities[probabilities > 0]
    return float(np.sum(non_zero * np.log(1 / non_zero)))
