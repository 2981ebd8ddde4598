"""Fitting, cross-validation, calibration and storage of linear classifiers."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import LogisticRegression

from lesioncad.algorithms.linear import LinearClassifier, standardise_features
from lesioncad.evaluation.statistics import bootstrap_by_patient, compute_auc, compute_brier_score, split_patient_folds
from lesioncad.images.grid import FloatArray
from lesioncad.lung.classification.classifiers import convert_logit_to_probability
from lesioncad.models.card import ModelCard
from lesioncad.models.store import write_model_card
from lesioncad.training.artefacts import NamedArrays, append_starting_model, write_model_parameters
from lesioncad.training.config import TrainingConfig
from lesioncad.training.lung.rating_dataset import RatingDataset

FOLD_COUNT = 5
_PENALTIES = (2, 8, 32, 128, 512)


@dataclass(frozen=True)
class LinearClassifierFit:
    classifier: LinearClassifier
    out_of_fold_logits: FloatArray
    """Each row's logit from the fold in which its patient was held out."""

    penalty: float

    @property
    def parameters(self) -> NamedArrays:
        return asdict(self.classifier)


def compute_mean_and_scale(features: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean and standard deviation. A constant column has a scale of 1."""
    return features.mean(axis=0), np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1)


def fit_logistic_regression(inputs: FloatArray, soft_labels: FloatArray, penalty: float) -> LinearClassifier:
    """Fit to `soft_labels` from 0 to 1, by counting each row once in each class with complementary weights."""
    mean, scale = compute_mean_and_scale(inputs)
    duplicated_inputs = np.tile(standardise_features(inputs, mean, scale), (2, 1))
    model = LogisticRegression(alpha=penalty, solver="newton-cholesky")
    model.fit(duplicated_inputs, np.repeat([1, 0], len(inputs)), np.concatenate([soft_labels, 1 - soft_labels]))
    return LinearClassifier(mean, scale, model.coef_[0], model.intercept_[0])


def predict_out_of_fold(dataset: RatingDataset, predict: Callable[[int, NDArray[np.bool_]], FloatArray]) -> FloatArray:
    """Collect `predict(fold, held_out_rows)` over folds that split no patient."""
    logits = np.zeros(len(dataset.class_labels))
    for fold, is_held_out in enumerate(split_patient_folds(dataset.patients, FOLD_COUNT)):
        logits[is_held_out] = predict(fold, is_held_out)
    return logits


def compute_validation_auc(dataset: RatingDataset, logits: FloatArray) -> float:
    """Return the AUC over all rows with a class label, which is the criterion for choosing hyperparameters."""
    return compute_auc(dataset.class_labels[dataset.has_class_label], logits[dataset.has_class_label])


def fit_linear_classifier(dataset: RatingDataset, inputs: FloatArray) -> LinearClassifierFit:
    """Fit a logistic regression with the L2 penalty that has the highest cross-validated AUC."""

    def cross_validate_penalty(penalty: float) -> FloatArray:
        return predict_out_of_fold(
            dataset,
            lambda _, is_held_out: fit_logistic_regression(
                inputs[~is_held_out], dataset.soft_labels[~is_held_out], penalty
            )(inputs[is_held_out]),
        )

    logits = {penalty: cross_validate_penalty(penalty) for penalty in _PENALTIES}
    best_penalty = max(logits, key=lambda penalty: compute_validation_auc(dataset, logits[penalty]))
    return LinearClassifierFit(
        fit_logistic_regression(inputs, dataset.soft_labels, best_penalty), logits[best_penalty], best_penalty
    )


def fit_platt_calibration(dataset: RatingDataset, out_of_fold_logits: FloatArray) -> tuple[float, float]:
    """Return the slope and intercept that map logits of the soft label to logits of the class."""
    model = LogisticRegression(alpha=0.01).fit(
        out_of_fold_logits[dataset.has_class_label, None], dataset.class_labels[dataset.has_class_label]
    )
    return float(model.coef_[0, 0]), float(model.intercept_[0])


def write_calibrated_classifier(
    config: TrainingConfig,
    dataset: RatingDataset,
    parameters: NamedArrays,
    out_of_fold_logits: FloatArray,
    *,
    predicts: str,
    method: str,
    is_fine_tuned: bool = False,
    settings: dict[str, float] | None = None,
) -> None:
    """Calibrate on `out_of_fold_logits`, and write the model with its cross-validated metrics.

    `is_fine_tuned` states that part of the model started from the shipped weights.
    """
    slope, intercept = fit_platt_calibration(dataset, out_of_fold_logits)
    rows = dataset.is_primary & dataset.has_class_label
    probabilities = convert_logit_to_probability(slope * out_of_fold_logits[rows] + intercept)
    card = ModelCard(
        name=config.model_name,
        version=write_model_parameters(config, parameters),
        predicts=predicts,
        method=f"{method} Calibrated on held-out patients.",
        data=f"{dataset.summary}. {config.data_credit}",
        settings={"slope": slope, "intercept": intercept, **(settings or {})},
        figures=compute_card_metrics(dataset.patients[rows], dataset.class_labels[rows], probabilities),
        measured_on=f"{dataset[rows].summary} of the training set, by {FOLD_COUNT}-fold cross-validation by patient",
    )
    write_model_card(config.output_directory, append_starting_model(card) if is_fine_tuned else card)


def compute_card_metrics(patients: ArrayLike, truth: ArrayLike, probabilities: ArrayLike) -> dict[str, float]:
    """Return the AUC with its 95% interval and the Brier score, rounded for `ModelCard.figures`."""
    auc = bootstrap_by_patient(compute_auc, patients, truth, probabilities)
    brier_score = compute_brier_score(truth, probabilities)
    metrics = {"auc": auc.value, "auc_low": auc.low, "auc_high": auc.high, "brier": brier_score}
    return {name: round(value, 3) for name, value in metrics.items()}
