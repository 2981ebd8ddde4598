"""Classification metrics, and bootstrap confidence intervals and cross-validation folds by patient."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.metrics import brier_score_loss, confusion_matrix

_RESAMPLE_COUNT = 1000


@dataclass(frozen=True)
class IntervalEstimate:
    """A metric and its 95% confidence interval. It formats as `0.912 (0.874 to 0.945)`."""

    value: float
    low: float
    high: float

    @override
    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class ClassificationRates:
    """The rates of a binary classifier. A rate whose denominator is zero is NaN."""

    sensitivity: float
    specificity: float
    ppv: float
    npv: float
    geometric_mean: float
    accuracy: float


def compute_auc(truth: ArrayLike, scores: ArrayLike) -> float:
    """Return the area under the ROC curve, with ties counting half; NaN if only one class is present.

    Computed from ranks, because scikit-learn's input validation would dominate the time of a bootstrap.
    """
    is_positive = np.asarray(truth, bool)
    positive_count = int(is_positive.sum())
    return _divide_or_nan(
        rankdata(scores)[is_positive].sum() - positive_count * (positive_count + 1) / 2,
        positive_count * (is_positive.size - positive_count),
    )


def compute_brier_score(truth: ArrayLike, probabilities: ArrayLike) -> float:
    return float(brier_score_loss(np.asarray(truth, bool), np.asarray(probabilities, float), pos_label=True))


def compute_classification_rates(truth: ArrayLike, predicted: ArrayLike) -> ClassificationRates:
    counts = confusion_matrix(
        np.asarray(truth, bool).ravel(), np.asarray(predicted, bool).ravel(), labels=[False, True]
    )
    (true_negative, false_positive), (false_negative, true_positive) = counts.tolist()
    sensitivity = _divide_or_nan(true_positive, true_positive + false_negative)
    specificity = _divide_or_nan(true_negative, true_negative + false_positive)
    return ClassificationRates(
        sensitivity,
        specificity,
        ppv=_divide_or_nan(true_positive, true_positive + false_positive),
        npv=_divide_or_nan(true_negative, true_negative + false_negative),
        geometric_mean=math.sqrt(sensitivity * specificity),
        accuracy=_divide_or_nan(true_positive + true_negative, counts.sum()),
    )


def bootstrap_by_patient(
    metric_function: Callable[..., Any], patients: ArrayLike, *columns: ArrayLike
) -> IntervalEstimate:
    """Return `metric_function(*columns)` with its 95% percentile interval; see `bootstrap_metrics_by_patient`."""
    (estimate,) = bootstrap_metrics_by_patient(lambda *arrays: [metric_function(*arrays)], patients, *columns)
    return estimate


def bootstrap_metrics_by_patient(
    metrics_function: Callable[..., Sequence[float]], patients: ArrayLike, *columns: ArrayLike
) -> list[IntervalEstimate]:
    """Return each value of `metrics_function(*columns)` with its 95% percentile interval.

    Whole patients are resampled, because the lesions of one patient are not independent. Resamples on which a metric
    is NaN are excluded from its interval. The seed is fixed, so the result is deterministic.
    """
    arrays = [np.asarray(column) for column in columns]
    unique_patients, patient_of_row = np.unique(patients, return_inverse=True)
    patient_count, rows = len(unique_patients), np.arange(len(patient_of_row))
    probabilities = np.full(patient_count, 1 / patient_count)
    draw_counts = np.random.default_rng(0).multinomial(patient_count, probabilities, _RESAMPLE_COUNT)
    resamples = (rows.repeat(counts[patient_of_row]) for counts in draw_counts)
    resampled_metrics = np.array(
        [metrics_function(*(array[indices] for array in arrays)) for indices in resamples], float
    )
    estimates = []
    for value, resampled_values in zip(metrics_function(*arrays), resampled_metrics.T, strict=True):
        defined_values = resampled_values[~np.isnan(resampled_values)]
        low, high = np.percentile(defined_values, [2.5, 97.5]) if defined_values.size else (math.nan, math.nan)
        estimates.append(IntervalEstimate(float(value), float(low), float(high)))
    return estimates


def split_patient_folds(patients: ArrayLike, fold_count: int = 5, seed: int = 0) -> Iterator[NDArray[np.bool_]]:
    """Return a mask of the held-out rows for each fold. All rows of a patient are in one fold."""
    unique_patients, patient_of_row = np.unique(patients, return_inverse=True)
    fold_of_row = np.random.default_rng(seed).permutation(len(unique_patients))[patient_of_row] % fold_count
    return (fold_of_row == fold for fold in range(min(fold_count, len(unique_patients))))


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan
