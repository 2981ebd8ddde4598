"""The feature dataset of the thyroid classifiers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lesioncad.datasets.manifest import DatasetCase
from lesioncad.datasets.thyroid import read_labelled_frame
from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.models.names import THYROID_SEGMENTATION_MODEL
from lesioncad.models.store import ModelStore
from lesioncad.progress import Progress
from lesioncad.thyroid.analysis import segment_from_box
from lesioncad.thyroid.classification.classifiers import build_feature_vector
from lesioncad.thyroid.classification.features import ThyroidFeatures, extract_thyroid_features
from lesioncad.thyroid.findings import Method, SuspicionClassifier

MASK_SOURCES = ("drawn", *Method)
"""Features are extracted from each of these masks, so that predictions do not depend on the segmentation method."""


@dataclass(frozen=True)
class ThyroidFeatureDataset:
    cases: list[DatasetCase]
    features: list[list[ThyroidFeatures]]
    """By case, then in the order of `MASK_SOURCES`."""

    @property
    def patients(self) -> NDArray[np.str_]:
        return np.array([case.patient for case in self.cases])

    @property
    def summary(self) -> str:
        return f"{len(self.cases)} outlines of {len(set(self.patients))} patients"

    def build_feature_vectors(self, classifier: SuspicionClassifier) -> FloatArray:
        """Return an array shaped (cases, mask sources, features)."""
        return np.array(
            [
                [build_feature_vector(classifier, features) for features in case_features]
                for case_features in self.features
            ]
        )


def extract_feature_dataset(
    cases: Sequence[DatasetCase], models: ModelStore, progress: Progress
) -> ThyroidFeatureDataset:
    """Extract features for each case and mask source. Nodules too small for texture features are omitted."""
    # Load first: a corrupt model raises InputError, which would be mistaken for a box without a nodule below.
    models.load_network(THYROID_SEGMENTATION_MODEL)
    dataset = ThyroidFeatureDataset([], [])
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Extracting the features of case {index + 1} of {len(cases)}")
        labelled = read_labelled_frame(case)
        reference_features = extract_thyroid_features(labelled.frame, labelled.nodule_mask, labelled.pixel_aspect)
        if not reference_features.texture:
            continue
        features_by_source, ultrasound = (
            dict.fromkeys(MASK_SOURCES, reference_features),
            Ultrasound.from_pixels(labelled.frame[None]),
        )
        for method in Method:
            # If a method fails, the reference mask is used, as a reader would then segment by hand.
            with suppress(InputError):
                _, mask = ultrasound.extract_largest_slice(
                    segment_from_box(ultrasound, labelled.box_xyxy, method=method, models=models)
                )
                if (features := extract_thyroid_features(labelled.frame, mask, labelled.pixel_aspect)).texture:
                    features_by_source[method] = features
        dataset.cases.append(case)
        dataset.features.append(list(features_by_source.values()))
    return dataset
