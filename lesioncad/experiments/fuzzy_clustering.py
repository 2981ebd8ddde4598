"""Fuzzy clustering of grey values, as a baseline for MEM."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lesioncad.images.grid import BoolArray, FloatArray

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-4
_NEIGHBOUR_WEIGHTS = 1 / (1 + np.hypot(*np.indices((3, 3)) - 1)) * [[1, 1, 1], [1, 0, 1], [1, 1, 1]]


def compute_fuzzy_memberships(
    grey: FloatArray, sample_mask: BoolArray, initial_centres: ArrayLike, *, use_local_information: bool
) -> FloatArray:
    """Return the memberships, shaped (classes, slices, rows, columns), with a fuzzifier of 2.

    The centres are fitted to the voxels in `sample_mask`. This is Bezdek's fuzzy c-means (FCM), or with
    `use_local_information` FLICM (Krinidis and Chatzis 2010, doi:10.1109/TIP.2010.2040763), which adds a
    cost for in-plane neighbours with a low membership of the class.
    """
    means = np.asarray(initial_centres, float)
    memberships = _convert_costs_to_memberships((grey - means[:, None, None, None]) ** 2)
    for _ in range(_MAX_ITERATIONS):
        weights = memberships[:, sample_mask] ** 2
        means = weights @ grey[sample_mask] / weights.sum(axis=1)
        costs = (grey - means[:, None, None, None]) ** 2
        if use_local_information:
            costs += ndimage.correlate((1 - memberships) ** 2 * costs, _NEIGHBOUR_WEIGHTS[None, None])
        memberships, previous_memberships = _convert_costs_to_memberships(costs), memberships
        if np.abs(memberships - previous_memberships).max() < _TOLERANCE:
            break
    return memberships


def _convert_costs_to_memberships(costs: FloatArray) -> FloatArray:
    inverse_costs = 1 / (costs + 1e-12)
    return np.asarray(inverse_costs / inverse_costs.sum(axis=0))
