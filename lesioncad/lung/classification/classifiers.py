"""Predictions for a nodule: spiculation, malignancy, and ANFIS memberships of the T categories."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from lesioncad.algorithms.anfis import Anfis
from lesioncad.algorithms.linear import LinearClassifier
from lesioncad.algorithms.snp_detectors import count_detector_spikes
from lesioncad.algorithms.snp_network import count_output_spikes
from lesioncad.images.grid import FloatArray
from lesioncad.lung.classification.inputs import KERNEL_NORMALISED_SETTING, ClassifierInputs
from lesioncad.lung.classification.patches import append_mirrored_patches, extract_classifier_patches
from lesioncad.lung.classification.spike_encoding import encode_sector_features
from lesioncad.lung.findings import SpiculationClassifier
from lesioncad.models.card import ModelCard
from lesioncad.models.names import ANFIS_MODEL, MALIGNANCY_MODEL, SPICULATION_MODEL, SPICULATION_SNP_MODEL
from lesioncad.models.store import ModelStore

SPICULATION_MODELS = {
    SpiculationClassifier.AUTO: SPICULATION_MODEL,
    SpiculationClassifier.SNP: SPICULATION_SNP_MODEL,
}
T_CATEGORIES = ("T1", "T2", "T3", "T4")

_MEMBERSHIP_PLATEAU = 0.2
_MIN_PROBABILITY = 0.01


def predict_spiculation(
    classifier_inputs: ClassifierInputs, classifier: SpiculationClassifier, models: ModelStore
) -> float:
    """Return the calibrated probability that the nodule is spiculated."""
    model_name = SPICULATION_MODELS[classifier]
    card = models.load_card(model_name)
    inputs = _select_inputs(classifier_inputs, card)
    is_spiking = classifier == SpiculationClassifier.SNP
    features = _count_spikes(inputs, models.load_parameters(model_name)) if is_spiking else inputs.features
    return _calibrate_logit(_compute_linear_logit(features, model_name, models), card)


def predict_malignancy(classifier_inputs: ClassifierInputs, models: ModelStore) -> float:
    """Return the calibrated blend of the linear classifier's and the CNN's logits, weighted by cross-validation."""
    card = models.load_card(MALIGNANCY_MODEL)
    classifier_inputs = _select_inputs(classifier_inputs, card)
    linear_logit = _compute_linear_logit(classifier_inputs.features, MALIGNANCY_MODEL, models)
    cnn_logit = float(
        models.load_network(MALIGNANCY_MODEL)(
            append_mirrored_patches(extract_classifier_patches(classifier_inputs.images))
        ).mean()
    )
    return _calibrate_logit(linear_logit + card.settings["cnn_share"] * (cnn_logit - linear_logit), card)


def predict_anfis_memberships(inputs: FloatArray, models: ModelStore) -> dict[str, float]:
    """Return the membership of each T category, for `ClassifierInputs.anfis_inputs`.

    The system outputs a number from 1 to 4, and each category's membership is a trapezoid around its number.
    """
    parameters = models.load_parameters(ANFIS_MODEL)
    system = Anfis(*(parameters[field.name] for field in fields(Anfis)))
    # The rules are linear, and would diverge outside the sizes that they were fitted on.
    output = system(inputs.clip(*parameters["input_range"])[None])[0, 0].clip(1, len(T_CATEGORIES))
    return {
        category: float(np.interp(abs(output - number), (_MEMBERSHIP_PLATEAU, 1 - _MEMBERSHIP_PLATEAU), (1, 0)))
        for number, category in enumerate(T_CATEGORIES, 1)
    }


def convert_logit_to_probability(logit: ArrayLike) -> FloatArray:
    """Return the sigmoid, bounded away from 0 and 1, which a few hundred training nodules cannot support."""
    return np.asarray(_MIN_PROBABILITY + (1 - 2 * _MIN_PROBABILITY) * expit(logit))


def _select_inputs(inputs: ClassifierInputs, card: ModelCard) -> ClassifierInputs:
    return inputs if KERNEL_NORMALISED_SETTING in card.settings else inputs.without_kernel_normalisation


def _count_spikes(inputs: ClassifierInputs, parameters: Mapping[str, NDArray[Any]]) -> FloatArray:
    """Run the spiking system. A stored model without `thresholds` is the paper's relay network, widened."""
    spike_trains = encode_sector_features(inputs.sector_features, parameters["levels"])
    if "thresholds" not in parameters:
        return count_output_spikes(spike_trains, parameters["synapses"]).astype(float)
    return np.asarray(count_detector_spikes([spike_trains], parameters["synapses"], parameters["thresholds"])[0], float)


def _compute_linear_logit(features: FloatArray, model_name: str, models: ModelStore) -> float:
    parameters = models.load_parameters(model_name)
    return float(LinearClassifier(*(parameters[field.name] for field in fields(LinearClassifier)))(features))


def _calibrate_logit(logit: float, card: ModelCard) -> float:
    return float(convert_logit_to_probability(card.settings["slope"] * logit + card.settings["intercept"]))
