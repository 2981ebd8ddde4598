"""Compares malignancy classifiers: ELM, SVM, a plain and a multi-scale CNN, size alone and the shipped model."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.evaluation.plots import plot_calibration, plot_roc
from lesioncad.evaluation.statistics import compute_classification_rates
from lesioncad.experiments.spiculation import compute_auc_columns
from lesioncad.images.grid import FloatArray
from lesioncad.lung.classification.classifiers import predict_malignancy
from lesioncad.lung.classification.patches import extract_classifier_patches
from lesioncad.progress import ignore_progress
from lesioncad.training.config import TrainingConfig
from lesioncad.training.linear_classifier import fit_linear_classifier
from lesioncad.training.lung.multiscale_cnn import KERNEL_SIZES, predict_cnn_logits, train_multiscale_cnn
from lesioncad.training.lung.rating_dataset import RatingDataset

type Scorer = Callable[[RatingDataset], FloatArray]
"""A score above 0 predicts the suspicious class."""
type InputExtractor = Callable[[RatingDataset], FloatArray]

_SIZE_BASELINE, _SHIPPED_MODEL = "Size alone", "Shipped blend"
_HIDDEN_NEURON_COUNT = 500


def build_malignancy_table(
    config: EvaluationConfig, training_set: RatingDataset, test_set: RatingDataset, training_config: TrainingConfig
) -> ResultTable:
    primary_training_set = training_set[training_set.is_primary & training_set.has_class_label]
    test_set = test_set[test_set.is_primary & test_set.has_class_label]

    def score_with_shipped_model(dataset: RatingDataset) -> FloatArray:
        return np.asarray(
            logit([predict_malignancy(nodule_inputs, config.models) for nodule_inputs in dataset.classifier_inputs])
        )

    fit_functions: dict[str, Callable[[], Scorer]] = {
        _SIZE_BASELINE: partial(_fit_size_baseline, training_set),
        "ELM, pixels": partial(_fit_elm, primary_training_set, _extract_pixels),
        "SVM, pixels": partial(_fit_svm, primary_training_set, _extract_pixels),
        "ELM, features": partial(_fit_elm, primary_training_set, _get_features),
        "SVM, features": partial(_fit_svm, primary_training_set, _get_features),
        "Plain CNN": partial(_fit_cnn, training_set, training_config, (3,)),
        "Multi-scale CNN": partial(_fit_cnn, training_set, training_config, KERNEL_SIZES),
        _SHIPPED_MODEL: lambda: score_with_shipped_model,
    }
    # Fill the feature caches, so that extraction is excluded from every classifier's time.
    _get_features(primary_training_set)
    _get_features(test_set)
    rows: list[ResultRow] = []
    scores = {}
    for index, (name, fit_classifier) in enumerate(fit_functions.items()):
        config.progress(0.5 + 0.5 * index / len(fit_functions), f"Malignancy: {name}")
        start_time = time.perf_counter()
        scorer = fit_classifier()
        fitted_time = time.perf_counter()
        scores[name] = scorer(test_set)
        test_ms = 1000 * (time.perf_counter() - fitted_time)
        rates = compute_classification_rates(test_set.class_labels, scores[name] > 0)
        rows.append(
            {
                "Classifier": name,
                "Training, s": None if name == _SHIPPED_MODEL else f"{fitted_time - start_time:.1f}",
                "Test, ms": f"{test_ms:.0f}",
                "Training accuracy": compute_classification_rates(
                    primary_training_set.class_labels, scorer(primary_training_set) > 0
                ).accuracy,
                "Accuracy": rates.accuracy,
                "Sensitivity": rates.sensitivity,
                "Specificity": rates.specificity,
                **compute_auc_columns(test_set, scores[name], scores[_SIZE_BASELINE]),
            }
        )
    plot_roc(config.output_directory / "malignancy-roc.png", "Malignancy rating", test_set.class_labels, scores)
    calibrated = {_SHIPPED_MODEL: expit(scores[_SHIPPED_MODEL])}
    plot_calibration(
        config.output_directory / "malignancy-calibration.png", "Malignancy rating", test_set.class_labels, calibrated
    )
    note = (
        f"{test_set.summary}, {test_set.class_labels.sum():.0f} suspicious, "
        "outlined from a click. 95% intervals by patient."
    )
    return ResultTable("malignancy", "Malignancy rating", rows, note)


def _get_features(dataset: RatingDataset) -> FloatArray:
    return dataset.features


def _extract_pixels(dataset: RatingDataset) -> FloatArray:
    """Return the flattened CNN input patch of each row's middle slice."""
    return np.array(
        [
            (patches := extract_classifier_patches(nodule_inputs.images))[len(patches) // 2].ravel()
            for nodule_inputs in dataset.classifier_inputs
        ]
    )


def _fit_size_baseline(training_set: RatingDataset) -> Scorer:
    linear = fit_linear_classifier(training_set, training_set.features[:, :1]).classifier
    return lambda dataset: linear(dataset.features[:, :1])


def _fit_elm(training_set: RatingDataset, extract_inputs: InputExtractor) -> Scorer:
    """Fit an extreme learning machine: a random hidden layer and a ridge classifier."""
    examples, rng = extract_inputs(training_set), np.random.default_rng(0)
    weights = rng.normal(size=(examples.shape[1], _HIDDEN_NEURON_COUNT)) / np.sqrt(examples.shape[1])
    biases = rng.normal(size=_HIDDEN_NEURON_COUNT)
    hidden_layer = FunctionTransformer(lambda standardised: np.tanh(standardised @ weights + biases))
    model = make_pipeline(StandardScaler(), hidden_layer, RidgeClassifierCV(np.logspace(0, 4, 9))).fit(
        examples, training_set.class_labels
    )
    return lambda dataset: np.asarray(model.decision_function(extract_inputs(dataset)))


def _fit_svm(training_set: RatingDataset, extract_inputs: InputExtractor) -> Scorer:
    pipeline = make_pipeline(StandardScaler(), SVC())
    model = GridSearchCV(pipeline, {"svc__C": (0.3, 1, 3, 10)}, scoring="roc_auc", cv=GroupKFold(3))
    model.fit(extract_inputs(training_set), training_set.class_labels, groups=training_set.patients)
    return lambda dataset: np.asarray(model.decision_function(extract_inputs(dataset)))


def _fit_cnn(training_set: RatingDataset, training_config: TrainingConfig, kernel_sizes: tuple[int, ...]) -> Scorer:
    cnn_config = replace(
        training_config,
        output_directory=training_config.work_directory / f"{len(kernel_sizes)}-kernels",
        progress=ignore_progress,
    )
    return partial(predict_cnn_logits, train_multiscale_cnn(training_set, cnn_config, kernel_sizes))
