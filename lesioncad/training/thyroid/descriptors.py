"""Trains classifiers that suggest TI-RADS descriptors, for the categories in which they beat the majority class."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from lesioncad.algorithms.linear import LinearClassifier, standardise_features
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.evaluation.statistics import IntervalEstimate, bootstrap_by_patient, split_patient_folds
from lesioncad.guidelines.tirads import Composition, Echogenicity, Focus, Margin
from lesioncad.images.grid import FloatArray
from lesioncad.models.card import ModelCard
from lesioncad.models.store import ModelStore, write_model_card
from lesioncad.progress import Progress
from lesioncad.thyroid.classification.classifiers import DESCRIPTOR_CLASSES, NamedArrays, add_key_prefix
from lesioncad.thyroid.findings import SuspicionClassifier
from lesioncad.training.artefacts import write_model_parameters
from lesioncad.training.config import TrainingConfig
from lesioncad.training.linear_classifier import FOLD_COUNT, compute_mean_and_scale
from lesioncad.training.thyroid.features import (
    ThyroidFeatureDataset,
    extract_feature_dataset,
)

_DDTI_COLUMNS = {
    "composition": "composition",
    "echogenicity": "echogenicity",
    "margin": "margins",
    "foci": "calcifications",
}
_FEATURES_BY_CATEGORY = {
    "composition": ("fluid_share", "variation", "spread", "skew", "mottling", "layering", "middle_foci"),
    "echogenicity": ("echo_ratio", "variation", "contrast_beside", "contrast_above", "contrast_below", "halo"),
    "margin": ("margin_sharpness", "margin_alignment", "halo", "solidity", "extent"),
    "foci": (
        "skew",
        "fine_foci",
        "middle_foci",
        "coarse_foci",
        "peakedness",
        "brightening_with_depth",
        "contrast_below",
    ),
}
_CLASS_BY_DDTI_TERM = {
    "predominantlysolid": Composition.MIXED,
    "predominantlycystic": Composition.MIXED,
    "hyperechogenicity": Echogenicity.HYPERECHOIC,
    "isoechogenicity": Echogenicity.ISOECHOIC,
    "hypoechogenicity": Echogenicity.HYPOECHOIC,
    "markedhypoechogenicity": Echogenicity.VERY_HYPOECHOIC,
    "welldefined": Margin.SMOOTH,
    "welldefinedsmooth": Margin.SMOOTH,
    "spiculated": Margin.IRREGULAR,
    "microlobulated": Margin.LOBULATED,
    "macrolobulated": Margin.LOBULATED,
    "non": (),
    "microcalcification": (Focus.PUNCTATE,),
    "microcalcifications": (Focus.PUNCTATE,),
    "macrocalcifications": (Focus.MACROCALCIFICATION,),
}
# Either composition makes the nodule TR1 (benign), which a model of this accuracy must not suggest.
_NEVER_SUGGESTED = (Composition.CYSTIC, Composition.SPONGIFORM)
_MIN_PATIENT_COUNT = 20
_EXCLUDED_LOGIT = -1e9


@dataclass(frozen=True)
class DescriptorFit:
    """One category's classifier, and its cross-validated accuracy relative to the majority class."""

    model: LinearClassifier
    nodule_count: int
    patient_count: int
    majority_class_fraction: float
    accuracy_gain: IntervalEstimate

    @property
    def beats_majority_class(self) -> bool:
        return self.accuracy_gain.low > 0


def train_descriptor_classifiers(config: TrainingConfig) -> None:
    dataset = load_descriptor_dataset(config.table_path, config.trained_models, config.progress)
    parameters: NamedArrays = {}
    metrics: dict[str, float] = {}
    fits = fit_descriptor_categories(dataset)
    for category, fit in fits.items():
        if fit.beats_majority_class:
            parameters |= add_key_prefix(category, asdict(fit.model))
        category_metrics = {
            "commonest_share": fit.majority_class_fraction,
            "gain": fit.accuracy_gain.value,
            "gain_low": fit.accuracy_gain.low,
        }
        metrics |= {f"{category}_{name}": round(value, 3) for name, value in category_metrics.items()}
    suggested_categories = ", ".join(category for category, fit in fits.items() if fit.beats_majority_class)
    card = ModelCard(
        name=config.model_name,
        version=write_model_parameters(config, parameters),
        predicts=f"the word that a radiologist would choose, for: {suggested_categories or 'no category'}",
        method="Logistic regression on the features that bear on each category. A category is suggested only if the "
        "95% interval of its gain in accuracy over the commonest answer lies above zero.",
        data=f"{dataset.summary}. {config.data_credit}",
        figures=metrics,
        measured_on=f"the training set, by {FOLD_COUNT}-fold cross-validation by patient",
    )
    write_model_card(config.output_directory, card)


def load_descriptor_dataset(table_path: Path, models: ModelStore, progress: Progress) -> ThyroidFeatureDataset:
    cases = [
        case
        for case in read_cases(table_path, "train")
        if any(parse_descriptor_index(case, name) >= 0 for name in DESCRIPTOR_CLASSES)
    ]
    return extract_feature_dataset(cases, models, progress)


def parse_descriptor_index(case: DatasetCase, category: str) -> int:
    """Return the index in `DESCRIPTOR_CLASSES[category]` of a worksheet or DDTI term, or -1 for any other cell."""
    term = _normalise_term(case.columns.get(category) or case.columns.get(_DDTI_COLUMNS[category], ""))
    for index, descriptor in enumerate(DESCRIPTOR_CLASSES[category]):
        if term == _normalise_term("".join(descriptor) or "none") or _CLASS_BY_DDTI_TERM.get(term) == descriptor:
            return index
    return -1


def fit_descriptor_categories(dataset: ThyroidFeatureDataset) -> dict[str, DescriptorFit]:
    fits = {}
    for category in DESCRIPTOR_CLASSES:
        class_indices = np.array([parse_descriptor_index(case, category) for case in dataset.cases], int)
        is_labelled, patients = class_indices >= 0, dataset.patients
        if len(set(patients[is_labelled])) >= _MIN_PATIENT_COUNT:
            # A feature that is always zero gets no weight.
            is_relevant = np.isin(list(dataset.features[0][0].sonographic), _FEATURES_BY_CATEGORY[category])
            vectors = dataset.build_feature_vectors(SuspicionClassifier.AUTO) * is_relevant
            fits[category] = _cross_validate_category(
                category, vectors[is_labelled], class_indices[is_labelled], patients[is_labelled]
            )
    return fits


def _cross_validate_category(
    category: str, vectors: FloatArray, class_indices: NDArray[Any], patients: NDArray[Any]
) -> DescriptorFit:
    accuracy = np.zeros(len(class_indices))
    for is_held_out in split_patient_folds(patients, FOLD_COUNT):
        predictions = _fit_category(category, vectors[~is_held_out], class_indices[~is_held_out])(
            vectors[is_held_out]
        ).argmax(axis=2)
        accuracy[is_held_out] = (predictions == class_indices[is_held_out, None]).mean(axis=1)
    is_majority_class = class_indices == np.bincount(class_indices).argmax()
    gain = bootstrap_by_patient(np.mean, patients, accuracy - is_majority_class)
    return DescriptorFit(
        _fit_category(category, vectors, class_indices),
        len(class_indices),
        len(set(patients)),
        float(is_majority_class.mean()),
        gain,
    )


def _fit_category(category: str, vectors: FloatArray, class_indices: NDArray[Any]) -> LinearClassifier:
    """Fit a multinomial logistic regression with one output for each class of `category`."""
    rows, descriptors = vectors.reshape(-1, vectors.shape[2]), DESCRIPTOR_CLASSES[category]
    mean, scale = compute_mean_and_scale(rows)
    weights, bias = np.zeros((rows.shape[1], len(descriptors))), np.full(len(descriptors), _EXCLUDED_LOGIT)
    present_classes = np.unique(class_indices)
    bias[present_classes] = 0
    if len(present_classes) > 1:
        model = LogisticRegression(alpha=5 * vectors.shape[1], max_iter=500)
        model.fit(standardise_features(rows, mean, scale), class_indices.repeat(vectors.shape[1]))
        # With two classes, scikit-learn fits the second against the first.
        fitted_classes = present_classes[-len(model.coef_) :]
        weights[:, fitted_classes], bias[fitted_classes] = model.coef_.T, model.intercept_
    bias[[descriptor in _NEVER_SUGGESTED for descriptor in descriptors]] = 2 * _EXCLUDED_LOGIT
    return LinearClassifier(mean, scale, weights, bias)


def _normalise_term(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))
