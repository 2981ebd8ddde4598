"""Mean-field refinement of a segmentation's boundary by a conditional random field."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from lesioncad.algorithms.arrays import FloatArray

_CERTAINTY_MARGIN = 0.005


def refine_with_crf(
    probability: FloatArray,
    image: NDArray[Any],
    spacing_mm: ArrayLike,
    *,
    pairwise_weight: float = 3.0,
    spatial_sigma_mm: float = 2.0,
    intensity_sigma: float = 15.0,
    iterations: int = 5,
) -> FloatArray:
    """Return `probability` with each uncertain voxel moved towards the label of neighbours of similar intensity.

    The model is a two-label Potts model with the bilateral kernel of Krähenbühl and Koltun (NeurIPS 2011), over
    adjacent voxels and only in the band where `probability` is uncertain. `intensity_sigma` is in the units of
    `image`; `pairwise_weight` is the maximum that all neighbours together add to a logit.
    """
    belief, intensities = np.pad(probability, 1, "edge"), np.pad(image, 1, "edge").astype(np.float32).ravel()
    band = np.flatnonzero(np.pad(np.abs(probability - 0.5) < 0.5 - _CERTAINTY_MARGIN, 1))
    offsets = np.array([offset for offset in itertools.product((-1, 0, 1), repeat=image.ndim) if any(offset)])
    neighbours = band + (offsets @ np.cumprod([1, *belief.shape[:0:-1]])[::-1])[:, None]
    spatial_kernel = np.exp(
        -0.5 * ((offsets * np.asarray(spacing_mm) / spatial_sigma_mm) ** 2).sum(axis=1, keepdims=True)
    )
    intensity_kernel = np.exp(-0.5 * ((intensities[neighbours] - intensities[band]) / intensity_sigma) ** 2)
    weights = intensity_kernel * (pairwise_weight * spatial_kernel / spatial_kernel.sum()).astype(np.float32)
    unary = logit(belief.flat[band])
    for _ in range(iterations):
        belief.flat[band] = expit(unary + (weights * (2 * belief.take(neighbours) - 1)).sum(axis=0))
    return belief[(slice(1, -1),) * image.ndim]
