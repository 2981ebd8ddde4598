"""Trains the four classifiers of a thyroid nodule's suspicion or, with biopsy labels, its malignancy."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from lesioncad.algorithms.classifiers import Knn, NaiveBayes, Svm
from lesioncad.algorithms.linear import standardise_features
from lesioncad.datasets.labels import parse_thyroid_label
from lesioncad.datasets.manifest import read_cases
from lesioncad.errors import InputError
from lesioncad.evaluation.statistics import compute_auc, split_patient_folds
from lesioncad.images.grid import FloatArray
from lesioncad.models.card import ModelCard
from lesioncad.models.store import ModelStore, write_model_card
from lesioncad.progress import Progress
from lesioncad.thyroid.classification.classifiers import (
    NamedArrays,
    add_key_prefix,
    compute_calibrated_probabilities,
    compute_decision_scores,
)
from lesioncad.thyroid.findings import SuspicionClassifier
from lesioncad.training.artefacts import write_model_parameters
from lesioncad.training.config import TrainingConfig
from lesioncad.training.linear_classifier import FOLD_COUNT, compute_card_metrics, compute_mean_and_scale
from lesioncad.training.thyroid.features import (
    MASK_SOURCES,
    ThyroidFeatureDataset,
    extract_feature_dataset,
)

type BinaryLabels = NDArray[np.bool_]
_MIN_PATIENTS_PER_CLASS = 10
_OUTPUT_DESCRIPTIONS = {
    False: "the probability that a radiologist would rate the nodule suspicious; not of cancer",
    True: "the probability that a biopsy would find the nodule malignant",
}


def train_suspicion_classifiers(config: TrainingConfig) -> None:
    dataset, truth = load_suspicion_dataset(
        config.table_path, "train", config.biopsy_labels, config.trained_models, config.progress
    )
    parameters: NamedArrays = {}
    card_metrics: dict[str, float] = {}
    for classifier in SuspicionClassifier:
        config.progress(1, f"Fitting the classifier {classifier}")
        vectors = dataset.build_feature_vectors(classifier)
        fitted = fit_calibrated_classifier(classifier, vectors, truth, dataset.patients)
        parameters |= add_key_prefix(
            classifier, {name: np.asarray(value, np.float32) for name, value in fitted.items()}
        )
        out_of_fold = cross_validate_classifier(classifier, vectors, truth, dataset.patients)
        lowest_auc_probabilities = min(out_of_fold.T, key=lambda probabilities: compute_auc(truth, probabilities))
        metrics = compute_card_metrics(dataset.patients, truth, lowest_auc_probabilities)
        card_metrics |= {f"{classifier}_{name}": value for name, value in metrics.items()}
    label = "malignant" if config.biopsy_labels else "rated 4b or above on the TI-RADS scale that preceded the ACR's"
    card = ModelCard(
        name=config.model_name,
        version=write_model_parameters(config, parameters),
        predicts=_OUTPUT_DESCRIPTIONS[config.biopsy_labels],
        method="SVM, kNN and naive Bayes on co-occurrence and shape features; auto is an SVM on echogenicity, "
        "foci, margin and shape. Calibrated on held-out patients.",
        data=f"{dataset.summary}; {truth.mean():.0%} {label}. {config.data_credit}",
        settings={"biopsy_labels": float(config.biopsy_labels)},
        figures=card_metrics,
        measured_on=f"{dataset.summary} of the training set, by {FOLD_COUNT}-fold cross-validation by patient, "
        f"on the kind of outline ({', '.join(MASK_SOURCES)}) that gives the lowest AUC",
    )
    write_model_card(config.output_directory, card)


def load_suspicion_dataset(
    table_path: Path, split: str | None, biopsy_labels: bool, models: ModelStore, progress: Progress
) -> tuple[ThyroidFeatureDataset, BinaryLabels]:
    labelled_cases = [
        case for case in read_cases(table_path, split) if parse_thyroid_label(case, biopsy_labels) is not None
    ]
    dataset = extract_feature_dataset(labelled_cases, models, progress)
    truth = np.array([parse_thyroid_label(case, biopsy_labels) for case in dataset.cases], bool)
    min_patient_count = _MIN_PATIENTS_PER_CLASS if split == "train" else 1
    if min(len(set(dataset.patients[truth == class_label])) for class_label in (False, True)) < min_patient_count:
        column = "biopsy" if biopsy_labels else "tirads"
        raise InputError(
            f"{table_path.name} needs {min_patient_count} or more patients of each class. Fill in its {column} column."
        )
    return dataset, truth


def cross_validate_classifier(
    classifier: SuspicionClassifier, feature_vectors: FloatArray, truth: BinaryLabels, patients: NDArray[Any]
) -> FloatArray:
    """Return out-of-fold probabilities, shaped (cases, mask sources). Calibration is inside each fold."""
    out_of_fold = np.zeros(feature_vectors.shape[:2])
    for is_held_out in split_patient_folds(patients, FOLD_COUNT):
        parameters = fit_calibrated_classifier(
            classifier, feature_vectors[~is_held_out], truth[~is_held_out], patients[~is_held_out]
        )
        out_of_fold[is_held_out] = compute_calibrated_probabilities(
            classifier, parameters, np.vstack(list(feature_vectors[is_held_out]))
        ).reshape(is_held_out.sum(), -1)
    return out_of_fold


def fit_calibrated_classifier(
    classifier: SuspicionClassifier, feature_vectors: FloatArray, truth: BinaryLabels, patients: NDArray[Any]
) -> NamedArrays:
    """Fit to `feature_vectors` shaped (cases, mask sources, features), with Platt scaling on out-of-fold scores."""
    rows = feature_vectors.reshape(-1, feature_vectors.shape[2])
    row_labels, row_patients = (np.repeat(column, feature_vectors.shape[1]) for column in (truth, patients))
    scores = np.zeros(len(rows))
    for is_held_out in split_patient_folds(row_patients, FOLD_COUNT):
        scores[is_held_out] = compute_decision_scores(
            classifier,
            fit_suspicion_classifier(classifier, rows[~is_held_out], row_labels[~is_held_out]),
            rows[is_held_out],
        )
    sigmoid = LogisticRegression(alpha=0.01).fit(scores[:, None], row_labels)
    return fit_suspicion_classifier(classifier, rows, row_labels) | {
        "calibration": np.array([sigmoid.coef_[0, 0], sigmoid.intercept_[0]])
    }


def fit_suspicion_classifier(
    classifier: SuspicionClassifier, feature_vectors: FloatArray, truth: BinaryLabels
) -> NamedArrays:
    mean, scale = compute_mean_and_scale(feature_vectors)
    standardised = standardise_features(feature_vectors, mean, scale)
    scorer: Svm | Knn | NaiveBayes
    if classifier is SuspicionClassifier.KNN:
        scorer = Knn(standardised, truth.astype(float), np.array(np.rint(2 * np.sqrt(len(feature_vectors)))))
    elif classifier is SuspicionClassifier.BAYES:
        bayes = GaussianNB().fit(standardised, truth)
        scorer = NaiveBayes(bayes.theta_, bayes.var_, bayes.class_prior_)
    else:
        gamma = 0.5 / feature_vectors.shape[1]
        # A nodule has one row for each mask source, so C is divided to give it a total weight of one.
        svm = SVC(C=2 / len(MASK_SOURCES), gamma=gamma).fit(standardised, truth)
        scorer = Svm(svm.support_vectors_, svm.dual_coef_[0], svm.intercept_[0], np.array(gamma))
    return {"mean": mean, "scale": scale, **add_key_prefix("scorer", asdict(scorer))}
