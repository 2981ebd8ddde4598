"""Inference for a fitted linear classifier."""

from dataclasses import dataclass

import numpy as np

from lesioncad.algorithms.arrays import FloatArray

_MAX_Z_SCORE = 4


@dataclass(frozen=True)
class LinearClassifier:
    mean: FloatArray
    scale: FloatArray
    weights: FloatArray
    bias: FloatArray

    def __call__(self, features: FloatArray) -> FloatArray:
        return np.asarray(standardise_features(features, self.mean, self.scale) @ self.weights + self.bias)


def standardise_features(features: FloatArray, mean: FloatArray, scale: FloatArray) -> FloatArray:
    """Return z-scores, clipped so that one feature far outside the training data cannot dominate."""
    return np.asarray(((features - mean) / scale).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE))
