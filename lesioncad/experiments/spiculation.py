"""Compares spiculation classifiers with and without the MIP: the paper's 5 x 7 SN P system, a wider one, features."""

from collections.abc import Callable, Iterator

import numpy as np

from lesioncad.algorithms.snp import SpikeCounts
from lesioncad.algorithms.snp_network import compute_output_spikes, learn_hebbian_weights
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.evaluation.plots import plot_calibration, plot_roc
from lesioncad.evaluation.statistics import bootstrap_by_patient, compute_auc
from lesioncad.experiments.boundary_pattern import encode_boundary_pattern
from lesioncad.images.grid import FloatArray
from lesioncad.lung.classification.classifiers import predict_spiculation
from lesioncad.lung.classification.features import compute_margin_features
from lesioncad.lung.classification.inputs import ClassifierInputs
from lesioncad.lung.classification.slices import NoduleSlices
from lesioncad.lung.classification.spike_encoding import (
    compute_firing_thresholds,
    compute_sector_features,
    encode_sector_features,
)
from lesioncad.lung.findings import SpiculationClassifier
from lesioncad.training.linear_classifier import fit_linear_classifier
from lesioncad.training.lung.rating_dataset import RatingDataset
from lesioncad.training.lung.spiculation_snp import fit_detectors

_SIZE_BASELINE = ("Size alone", "-")
_SLICES, _MIP, _SLICES_AND_MIP = "slices", "MIP", "slices and MIP"
_STEPS_PER_BIN, _BIN_COUNT = 3, 12
_PLOTTED_CLASSIFIERS = (
    _SIZE_BASELINE,
    ("SN P, 5 x 7", _MIP),
    ("Raw spike counts", _SLICES_AND_MIP),
    ("`snp`", _SLICES_AND_MIP),
    ("`auto`", _SLICES),
)


def build_spiculation_table(
    config: EvaluationConfig, training_set: RatingDataset, test_set: RatingDataset
) -> ResultTable:
    test_set = test_set[test_set.is_primary]
    all_inputs = [*training_set.classifier_inputs, *test_set.classifier_inputs]
    training_row_count = len(training_set.classifier_inputs)
    scores = {}
    for name, images, inputs in _iterate_encodings(training_set, all_inputs):
        config.progress(0.2, f"Spiculation: {name}, {images}")
        scores[name, images] = fit_linear_classifier(training_set, inputs[:training_row_count]).classifier(
            inputs[training_row_count:]
        )
    calibrated = {
        f"`{classifier}`": np.array(
            [predict_spiculation(nodule, classifier, config.models) for nodule in test_set.classifier_inputs]
        )
        for classifier in SpiculationClassifier
    }
    scores |= {("`snp`", _SLICES_AND_MIP): calibrated["`snp`"], ("`auto`", _SLICES): calibrated["`auto`"]}
    curves = {", ".join(key).replace("`", "").removesuffix(", -"): scores[key] for key in _PLOTTED_CLASSIFIERS}
    plot_roc(config.output_directory / "spiculation-roc.png", "Spiculation", test_set.class_labels, curves)
    plotted = {name.strip("`"): values for name, values in calibrated.items()}
    plot_calibration(
        config.output_directory / "spiculation-calibration.png", "Spiculation", test_set.class_labels, plotted
    )
    rows: list[ResultRow] = [
        {"Classifier": name, "Images": images, **compute_auc_columns(test_set, values, scores[_SIZE_BASELINE])}
        for (name, images), values in scores.items()
    ]
    note = (
        f"{test_set.summary}, {test_set.class_labels.sum():.0f} spiculated, "
        "outlined from a click. 95% intervals by patient."
    )
    return ResultTable("spiculation", "Spiculation", rows, note)


def compute_auc_columns(test_set: RatingDataset, scores: FloatArray, size_only_scores: FloatArray) -> ResultRow:
    auc_difference = bootstrap_by_patient(
        lambda truth, first_scores, second_scores: compute_auc(truth, first_scores) - compute_auc(truth, second_scores),
        test_set.patients,
        test_set.class_labels,
        scores,
        size_only_scores,
    )
    return {
        "AUC": bootstrap_by_patient(compute_auc, test_set.patients, test_set.class_labels, scores),
        "Above size alone": None if scores is size_only_scores else auc_difference,
    }


def _iterate_encodings(
    training_set: RatingDataset, all_inputs: list[ClassifierInputs]
) -> Iterator[tuple[str, str, FloatArray]]:
    """Yield each classifier's name, its images, and its linear classifier's inputs for `all_inputs`."""

    def stack_features(extract_features: Callable[[ClassifierInputs], FloatArray]) -> FloatArray:
        return np.array([extract_features(nodule) for nodule in all_inputs])

    yield *_SIZE_BASELINE, stack_features(lambda nodule: nodule.size_features[:1])
    slices_by_name: dict[str, list[NoduleSlices]] = {
        "widest slice": [nodule.images.largest_slice for nodule in all_inputs],
        _MIP: [nodule.images.mip for nodule in all_inputs],
    }
    for images, nodule_slices in slices_by_name.items():
        spike_trains = [encode_boundary_pattern(nodule_slice) for nodule_slice in nodule_slices]
        yield "Logistic regression, 5 x 7", images, np.array(spike_trains, float).reshape(len(spike_trains), -1)
        spiculated_rows = np.flatnonzero(training_set.is_primary & (training_set.class_labels == 1)).tolist()
        weights = learn_hebbian_weights([spike_trains[row] for row in spiculated_rows])
        yield "SN P, 5 x 7", images, np.array([_bin_output_spikes(weights, trains) for trains in spike_trains])
    training_row_count = len(training_set.classifier_inputs)
    for images, sectors in (
        (_SLICES, stack_features(lambda nodule: compute_sector_features(nodule.margin_maps))),
        (_MIP, stack_features(lambda nodule: compute_sector_features(nodule.mip_margin_maps))),
        (_SLICES_AND_MIP, stack_features(lambda nodule: nodule.sector_features)),
    ):
        firing_thresholds = compute_firing_thresholds(sectors[:training_row_count])
        sector_trains = np.array([encode_sector_features(features, firing_thresholds) for features in sectors])
        if images == _SLICES_AND_MIP:  # The spiking system on these trains is the `snp` row.
            yield "Raw spike counts", images, sector_trains.sum(axis=1, dtype=float)
        else:
            detectors = fit_detectors(sector_trains[:training_row_count], training_set.soft_labels)
            yield "SN P, detectors", images, detectors.count_spikes(sector_trains)
    mip_features = stack_features(lambda nodule: compute_margin_features(nodule.mip_margin_maps))
    yield "Features", _MIP, np.hstack([stack_features(lambda nodule: nodule.size_features), mip_features])
    yield "Features", _SLICES_AND_MIP, np.hstack([stack_features(lambda nodule: nodule.features), mip_features])


def _bin_output_spikes(synapse_weights: SpikeCounts, spike_trains: SpikeCounts) -> FloatArray:
    """Count output spikes in bins of time steps, because time encodes position in a 5 x 7 pattern."""
    output_spikes = compute_output_spikes(spike_trains, synapse_weights)
    counts = np.zeros((_BIN_COUNT, output_spikes.shape[1]))
    time_steps = np.arange(len(output_spikes))
    bin_indices = np.minimum(time_steps // _STEPS_PER_BIN, _BIN_COUNT - 1)
    np.add.at(counts, bin_indices, output_spikes)
    return counts.ravel()
