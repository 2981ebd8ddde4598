"""Suspicion predictions and suggested TI-RADS descriptors for a thyroid nodule."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lesioncad.algorithms.classifiers import Knn, NaiveBayes, Svm
from lesioncad.algorithms.linear import LinearClassifier, standardise_features
from lesioncad.guidelines.tirads import Composition, Echogenicity, Focus, Margin, Worksheet
from lesioncad.images.grid import FloatArray
from lesioncad.models.names import DESCRIPTOR_MODEL, SUSPICION_MODEL
from lesioncad.models.store import ModelStore
from lesioncad.thyroid.classification.features import ThyroidFeatures
from lesioncad.thyroid.findings import SuspicionClassifier, SuspicionPrediction

NamedArrays = dict[str, NDArray[Any]]

DESCRIPTOR_CLASSES: dict[str, tuple[Any, ...]] = {
    "composition": tuple(Composition),
    "echogenicity": tuple(Echogenicity),
    "margin": tuple(Margin),
    "foci": ((), *((focus,) for focus in Focus)),
}
"""The possible suggestions for each category, in the order of a descriptor model's outputs."""
_SCORERS = {
    SuspicionClassifier.AUTO: Svm,
    SuspicionClassifier.SVM: Svm,
    SuspicionClassifier.KNN: Knn,
    SuspicionClassifier.BAYES: NaiveBayes,
}


def predict_suspicion(
    features: ThyroidFeatures, selected_classifier: SuspicionClassifier, models: ModelStore
) -> tuple[SuspicionPrediction, ...]:
    """Return every classifier's prediction, `selected_classifier` first. Labels and AUCs come from the card."""
    card, arrays = models.load_card(SUSPICION_MODEL), models.load_parameters(SUSPICION_MODEL)
    negative_label, positive_label = (
        ("benign", "malignant") if card.settings["biopsy_labels"] else ("not suspicious", "suspicious")
    )
    predictions = []
    for classifier in sorted(SuspicionClassifier, key=lambda item: item != selected_classifier):
        probability = float(
            compute_calibrated_probabilities(
                classifier, select_by_key_prefix(arrays, classifier), build_feature_vector(classifier, features)[None]
            )[0]
        )
        auc_interval = (card.figures[f"{classifier}_auc{suffix}"] for suffix in ("", "_low", "_high"))
        predictions.append(
            SuspicionPrediction(
                classifier,
                probability,
                card.predicts,
                positive_label if probability >= 0.5 else negative_label,
                *auc_interval,
            )
        )
    return tuple(predictions)


def build_feature_vector(classifier: SuspicionClassifier, features: ThyroidFeatures) -> FloatArray:
    return np.array(
        list((features.sonographic if classifier is SuspicionClassifier.AUTO else features.glcm_and_shape).values())
    )


def compute_decision_scores(
    classifier: SuspicionClassifier, parameters: NamedArrays, feature_vectors: FloatArray
) -> FloatArray:
    scorer = _SCORERS[classifier](**select_by_key_prefix(parameters, "scorer"))
    return np.asarray(scorer(standardise_features(feature_vectors, parameters["mean"], parameters["scale"])))


def compute_calibrated_probabilities(
    classifier: SuspicionClassifier, parameters: NamedArrays, feature_vectors: FloatArray
) -> FloatArray:
    slope, offset = parameters["calibration"]
    return np.asarray(
        (1 + np.tanh((slope * compute_decision_scores(classifier, parameters, feature_vectors) + offset) / 2)) / 2
    )


def suggest_descriptors(features: ThyroidFeatures, models: ModelStore) -> Worksheet:
    """Return descriptors for only the categories in which the model outperformed the majority class."""
    arrays = models.load_parameters(DESCRIPTOR_MODEL)
    classifiers = {
        category: LinearClassifier(**parameters)
        for category in DESCRIPTOR_CLASSES
        if (parameters := select_by_key_prefix(arrays, category))
    }
    feature_vector = build_feature_vector(SuspicionClassifier.AUTO, features)
    return Worksheet(
        **{name: DESCRIPTOR_CLASSES[name][model(feature_vector).argmax()] for name, model in classifiers.items()}
    )


def add_key_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> NamedArrays:
    """Return `arrays` with `prefix` before each key, so that several classifiers can share one file."""
    return {f"{prefix}.{key}": value for key, value in arrays.items()}


def select_by_key_prefix(arrays: NamedArrays, prefix: str) -> NamedArrays:
    """Return the arrays whose keys have `prefix`, with it removed."""
    return {key.removeprefix(f"{prefix}."): value for key, value in arrays.items() if key.startswith(f"{prefix}.")}
