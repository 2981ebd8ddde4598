"""Compares the thyroid classifiers, by cross-validation and on held-out patients, and the descriptor classifiers."""

from collections.abc import Mapping
from dataclasses import astuple, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.evaluation.plots import plot_calibration, plot_roc
from lesioncad.evaluation.statistics import (
    ClassificationRates,
    IntervalEstimate,
    bootstrap_by_patient,
    bootstrap_metrics_by_patient,
    compute_auc,
    compute_classification_rates,
)
from lesioncad.images.grid import FloatArray
from lesioncad.models.names import SUSPICION_MODEL
from lesioncad.thyroid.classification.classifiers import compute_calibrated_probabilities, select_by_key_prefix
from lesioncad.thyroid.findings import SuspicionClassifier
from lesioncad.training.linear_classifier import FOLD_COUNT
from lesioncad.training.thyroid.descriptors import fit_descriptor_categories, load_descriptor_dataset
from lesioncad.training.thyroid.features import MASK_SOURCES, ThyroidFeatureDataset
from lesioncad.training.thyroid.suspicion import BinaryLabels, cross_validate_classifier, load_suspicion_dataset


def compare_thyroid_classifiers(config: EvaluationConfig) -> list[ResultTable]:
    biopsy_labels = bool(config.models.load_card(SUSPICION_MODEL).settings["biopsy_labels"])
    training_set, truth = load_suspicion_dataset(
        config.table_path, "train", biopsy_labels, config.models, config.progress
    )
    out_of_fold = {
        classifier: cross_validate_classifier(
            classifier, training_set.build_feature_vectors(classifier), truth, training_set.patients
        )
        for classifier in SuspicionClassifier
    }
    reference_mask_probabilities = {
        str(classifier): probabilities[:, 0] for classifier, probabilities in out_of_fold.items()
    }
    plot_roc(config.output_directory / "thyroid-roc.png", "Cross-validated", truth, reference_mask_probabilities)
    plot_calibration(
        config.output_directory / "thyroid-calibration.png", "Cross-validated", truth, reference_mask_probabilities
    )
    protocol = (
        f"{training_set.summary} of the training split, {FOLD_COUNT}-fold cross-validation by patient, 95% intervals"
    )
    test_set, test_truth = load_suspicion_dataset(
        config.table_path, config.split, biopsy_labels, config.models, config.progress
    )
    parameters = config.models.load_parameters(SUSPICION_MODEL)
    test_probabilities = {
        classifier: np.array(
            [
                compute_calibrated_probabilities(classifier, select_by_key_prefix(parameters, classifier), rows)
                for rows in test_set.build_feature_vectors(classifier)
            ]
        )
        for classifier in SuspicionClassifier
    }
    return [
        ResultTable(
            "thyroid-classifiers",
            "The paper's metrics",
            _build_metric_rows(reference_mask_probabilities, truth, training_set.patients),
            f"Drawn outlines: {protocol}.",
        ),
        ResultTable(
            "thyroid-auc", "AUC by kind of outline", _build_auc_rows(out_of_fold, truth, training_set), f"{protocol}."
        ),
        ResultTable(
            "thyroid-auc-held-out",
            "AUC of the fitted models",
            _build_auc_rows(test_probabilities, test_truth, test_set),
            f"{test_set.summary} of the split {config.split or 'of all rows'}.",
        ),
        _build_descriptor_table(config),
    ]


def _build_metric_rows(
    probabilities: Mapping[str, FloatArray], truth: BinaryLabels, patients: NDArray[Any]
) -> list[ResultRow]:
    def compute_rates(reference: BinaryLabels, predicted: BinaryLabels) -> tuple[float, ...]:
        return astuple(compute_classification_rates(reference, predicted))

    rates = {
        name: bootstrap_metrics_by_patient(compute_rates, patients, truth, values >= 0.5)
        for name, values in probabilities.items()
    }
    rows: list[ResultRow] = [
        {"metric": field.name.replace("_", " "), **{name: estimates[index] for name, estimates in rates.items()}}
        for index, field in enumerate(fields(ClassificationRates))
    ]
    aucs = {name: bootstrap_by_patient(compute_auc, patients, truth, values) for name, values in probabilities.items()}
    return [*rows, {"metric": "AUC", **aucs}]


def _build_auc_rows(
    probabilities: Mapping[SuspicionClassifier, FloatArray], truth: BinaryLabels, dataset: ThyroidFeatureDataset
) -> list[ResultRow]:
    def estimate_auc(values: FloatArray) -> IntervalEstimate:
        return bootstrap_by_patient(compute_auc, dataset.patients, truth, values)

    return [
        {
            "outline": str(source),
            **{str(name): estimate_auc(values[:, column]) for name, values in probabilities.items()},
        }
        for column, source in enumerate(MASK_SOURCES)
    ]


def _build_descriptor_table(config: EvaluationConfig) -> ResultTable:
    rows: list[ResultRow] = [
        {
            "category": category,
            "outlines": f"{fit.nodule_count} of {fit.patient_count} patients",
            "commonest answer": fit.majority_class_fraction,
            "gain in accuracy": fit.accuracy_gain,
            "suggested": "yes" if fit.beats_majority_class else "no",
        }
        for category, fit in fit_descriptor_categories(
            load_descriptor_dataset(config.table_path, config.models, config.progress)
        ).items()
    ]
    return ResultTable("thyroid-descriptors", "Descriptors", rows, "Cross-validation by patient in the training split.")
