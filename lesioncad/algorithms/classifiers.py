"""Inference for a support vector machine, k nearest neighbours and naive Bayes, from their fitted arrays.

Each takes standardised features, shaped (cases, features), and scores the positive class higher.
"""

from dataclasses import dataclass

import numpy as np

from lesioncad.algorithms.arrays import FloatArray


@dataclass(frozen=True)
class Svm:
    """A support vector machine with a Gaussian kernel. The score is its decision function."""

    vectors: FloatArray
    weights: FloatArray
    bias: FloatArray
    gamma: FloatArray

    def __call__(self, features: FloatArray) -> FloatArray:
        return np.asarray(
            np.exp(-self.gamma * _compute_squared_distances(features, self.vectors)) @ self.weights + self.bias
        )


@dataclass(frozen=True)
class Knn:
    """k nearest neighbours. The score is the fraction of positives among the `count` nearest examples."""

    examples: FloatArray
    positive: FloatArray
    count: FloatArray

    def __call__(self, features: FloatArray) -> FloatArray:
        nearest = np.argpartition(_compute_squared_distances(features, self.examples), int(self.count) - 1)
        return np.asarray(self.positive[nearest[:, : int(self.count)]].mean(axis=1))


@dataclass(frozen=True)
class NaiveBayes:
    """Gaussian naive Bayes. Row 0 of each array is the negative class, row 1 the positive. The score is log odds."""

    means: FloatArray
    variances: FloatArray
    priors: FloatArray

    def __call__(self, features: FloatArray) -> FloatArray:
        deviance = (features[:, None] - self.means) ** 2 / self.variances + np.log(self.variances)
        negative, positive = (np.log(self.priors) - deviance.sum(axis=2) / 2).T
        return np.asarray(positive - negative)


def _compute_squared_distances(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.asarray((first**2).sum(axis=1)[:, None] - 2 * first @ second.T + (second**2).sum(axis=1))
