"""MEM: expectation maximisation of a Gaussian mixture over grey values.

Lavanya et al. (Biomedical Research 29(14), 2018) compare every pixel with every class in
replicated matrices. Pixels of one grey value give the same row, so we weight a histogram instead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lesioncad.algorithms.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    def compute_log_densities(self, values: NDArray[Any]) -> FloatArray:
        """Return each class's weighted log density, shaped (classes, values)."""
        log_scale = np.log(self.weights) - 0.5 * np.log(2 * np.pi * self.variances)
        return np.asarray(log_scale[:, None] - (values - self.means[:, None]) ** 2 / (2 * self.variances[:, None]))

    def compute_memberships(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each class's responsibility for each value, and each value's log likelihood: the expectation step."""
        log_densities = self.compute_log_densities(values)
        max_log_density = log_densities.max(axis=0)
        densities = np.exp(log_densities - max_log_density)
        total = densities.sum(axis=0)
        return densities / total, max_log_density + np.log(total)


@dataclass(frozen=True, eq=False)
class MixtureFit:
    mixture: GaussianMixture
    log_likelihoods: list[float]
    """The mean over the pixels, before each iteration."""


def fit_gaussian_mixture(
    image: NDArray[Any],
    initial_means: ArrayLike,
    *,
    shared_variance: bool = False,
    bin_count: int = 256,
    tolerance: float = 1e-3,
    max_iterations: int = 100,
) -> MixtureFit:
    """Fit one Gaussian for each of `initial_means` to grey values from 0 to 1.

    It starts with equal weights and the image's variance divided among the classes, and stops when
    the mean log likelihood gains less than `tolerance`.
    """
    counts = np.bincount((image.ravel() * bin_count).astype(np.intp).clip(0, bin_count - 1))
    occupied_bins = np.flatnonzero(counts)
    values, frequencies = (occupied_bins + 0.5) / bin_count, counts[occupied_bins] / image.size
    # A class on a single bin would otherwise collapse to zero variance and infinite likelihood.
    min_variance = 1 / (12 * bin_count**2)
    means = np.asarray(initial_means, float)
    initial_variance = max(frequencies @ (values - frequencies @ values) ** 2 / len(means) ** 2, min_variance)
    mixture = GaussianMixture(np.full(len(means), 1 / len(means)), means, np.full(len(means), initial_variance))
    history: list[float] = []
    while len(history) < max_iterations and (len(history) < 2 or history[-1] - history[-2] >= tolerance):
        memberships, log_likelihoods = mixture.compute_memberships(values)
        history.append(float(frequencies @ log_likelihoods))
        mass = memberships * frequencies
        weights = mass.sum(axis=1) + np.finfo(float).eps
        means = mass @ values / weights
        scatter = (mass * (values - means[:, None]) ** 2).sum(axis=1)
        variances = np.full(len(means), scatter.sum()) if shared_variance else scatter / weights
        mixture = GaussianMixture(weights, means, np.maximum(variances, min_variance))
    return MixtureFit(mixture, history)
