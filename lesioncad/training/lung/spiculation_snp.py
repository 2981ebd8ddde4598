"""Trains the spiculation classifier that uses the spiking neural P system."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lesioncad.algorithms.snp import SpikeCounts
from lesioncad.algorithms.snp_detectors import compute_potentials, count_detector_spikes
from lesioncad.datasets.manifest import read_cases
from lesioncad.images.grid import FloatArray
from lesioncad.lung.classification.spike_encoding import compute_firing_thresholds, encode_sector_features
from lesioncad.training.config import TrainingConfig
from lesioncad.training.linear_classifier import (
    fit_linear_classifier,
    fit_logistic_regression,
    predict_out_of_fold,
    write_calibrated_classifier,
)
from lesioncad.training.lung.rating_dataset import CLASSIFIER_SETTINGS, load_rating_dataset
from lesioncad.training.lung.spiculation import SPICULATION_OUTPUT_DESCRIPTION

_MAX_SYNAPSE_WEIGHT = 6
_SYNAPSE_PENALTY = 64
_THRESHOLD_QUANTILES = np.linspace(0.3, 0.97, 8)


@dataclass(frozen=True)
class DetectorParameters:
    weights: SpikeCounts
    thresholds: SpikeCounts

    def count_spikes(self, spike_trains: SpikeCounts) -> FloatArray:
        """Return the output neurons' counts for `spike_trains`, which are shaped (nodule, step, train)."""
        return count_detector_spikes(spike_trains, self.weights, self.thresholds).astype(float)


def train_snp_classifier(config: TrainingConfig) -> None:
    dataset = load_rating_dataset(config, read_cases(config.table_path, "train"), "spiculation")
    sector_features = np.array([inputs.sector_features for inputs in dataset.classifier_inputs])
    levels = compute_firing_thresholds(sector_features)
    spike_trains = np.array([encode_sector_features(features, levels) for features in sector_features])
    config.progress(0.4, "Running the spiking system")
    detectors = fit_detectors(spike_trains, dataset.soft_labels)
    linear_fit = fit_linear_classifier(dataset, detectors.count_spikes(spike_trains))

    def predict_fold(_fold: int, is_held_out: NDArray[np.bool_]) -> FloatArray:
        """The synapses depend on the labels too, so each fold fits its own."""
        labels = dataset.soft_labels[~is_held_out]
        counts = fit_detectors(spike_trains[~is_held_out], labels).count_spikes(spike_trains)
        return fit_logistic_regression(counts[~is_held_out], labels, linear_fit.penalty)(counts[is_held_out])

    write_calibrated_classifier(
        config,
        dataset,
        linear_fit.parameters | {"levels": levels, "synapses": detectors.weights, "thresholds": detectors.thresholds},
        predict_out_of_fold(dataset, predict_fold),
        predicts=SPICULATION_OUTPUT_DESCRIPTION,
        method=(
            f"A spiking neural P system on {levels.size} spike trains of the boundary and margin: threshold neurons "
            "with learned synapses, then coincidence detectors and refractory neurons, and a logistic regression on "
            "their spike counts."
        ),
        settings=CLASSIFIER_SETTINGS,
    )


def fit_detectors(spike_trains: SpikeCounts, soft_labels: FloatArray) -> DetectorParameters:
    """Fit the synapses by logistic regression on the trains' firing rates, and round them to whole spikes."""
    classifier = fit_logistic_regression(spike_trains.mean(axis=1), soft_labels, _SYNAPSE_PENALTY)
    coefficients = classifier.weights / classifier.scale
    weights = np.round(_MAX_SYNAPSE_WEIGHT * coefficients / np.abs(coefficients).max()).astype(np.int64)
    thresholds = np.quantile(compute_potentials(spike_trains, weights), _THRESHOLD_QUANTILES)
    return DetectorParameters(weights, thresholds.astype(np.int64))
