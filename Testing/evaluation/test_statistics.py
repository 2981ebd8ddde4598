import math
from dataclasses import asdict

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lesioncad.evaluation.statistics import (
    bootstrap_by_patient,
    compute_auc,
    compute_brier_score,
    compute_classification_rates,
    split_patient_folds,
)

RNG = np.random.default_rng(0)
TRUTH = RNG.random(80) < 0.3
SCORES = (TRUTH + RNG.normal(size=80)).round(1)


def test_auc_agrees_with_scikit_learn_on_tied_scores():
    assert compute_auc(TRUTH, SCORES) == pytest.approx(roc_auc_score(TRUTH, SCORES))


def test_metric_of_a_missing_class_is_nan():
    assert math.isnan(compute_auc([1, 1], [0.2, 0.4]))
    assert math.isnan(compute_classification_rates([1, 1], [1, 0]).specificity)


def test_rates_match_a_table_worked_by_hand():
    result = compute_classification_rates([1, 1, 1, 1, 0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1, 0, 0, 0, 0])
    expected = {
        "sensitivity": 3 / 4,
        "specificity": 4 / 6,
        "ppv": 3 / 5,
        "npv": 4 / 5,
        "geometric_mean": math.sqrt(0.5),
        "accuracy": 0.7,
    }
    assert asdict(result) == pytest.approx(expected)


def test_brier_score_is_the_mean_squared_error():
    assert compute_brier_score([True, False], [0.5, 0.1]) == pytest.approx(0.13)


def test_the_interval_of_a_mean_is_about_two_standard_errors():
    estimate = bootstrap_by_patient(np.mean, np.arange(80), SCORES)
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * SCORES.std() / math.sqrt(80), rel=0.1)


def test_repeating_each_patients_lesion_does_not_narrow_the_interval():
    once = bootstrap_by_patient(np.mean, np.arange(80), SCORES)
    repeated = bootstrap_by_patient(np.mean, np.arange(80).repeat(5), SCORES.repeat(5))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))


def test_folds_hold_out_every_row_once_and_split_no_patient():
    patients = RNG.integers(20, size=80).astype(str)
    folds = list(split_patient_folds(patients))
    assert (np.sum(folds, axis=0) == 1).all()
    assert not any(set(patients[is_held_out]) & set(patients[~is_held_out]) for is_held_out in folds)
