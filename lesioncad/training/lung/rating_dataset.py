"""Labelled nodules for the classifiers, with one row for each segmentation method and one for the readers' mask."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lesioncad.datasets.labels import LABEL_PARSERS, LabelColumn
from lesioncad.datasets.manifest import DatasetCase
from lesioncad.errors import InputError
from lesioncad.images.grid import FloatArray, as_point
from lesioncad.images.volume import create_label_map
from lesioncad.lung.analysis import segment_nodule
from lesioncad.lung.classification.inputs import KERNEL_NORMALISED_SETTING, ClassifierInputs, extract_classifier_inputs
from lesioncad.lung.findings import Method
from lesioncad.models.names import NODULE_SEGMENTATION_MODEL
from lesioncad.models.store import ModelStore
from lesioncad.training.artefacts import NamedArrays, convert_arrays_to_volume, load_prepared_cases
from lesioncad.training.config import TrainingConfig
from lesioncad.training.lung.dataset import prepare_nodule_crop

_MIN_PATIENTS_PER_CLASS = 5
CLASSIFIER_SETTINGS = {KERNEL_NORMALISED_SETTING: 1.0}
"""For the card of every classifier that is trained on a RatingDataset."""


@dataclass(frozen=True)
class RatingDataset:
    """Classifier inputs and labels, with one row for each mask."""

    classifier_inputs: list[ClassifierInputs]
    patients: NDArray[np.str_]
    is_primary: NDArray[np.bool_]
    """Selects the row of each nodule on which metrics are computed: the first method that segmented it."""
    soft_labels: FloatArray
    """The training targets, from 0 to 1, because a mean rating is more informative than its class."""
    class_labels: FloatArray

    def __getitem__(self, rows: NDArray[np.bool_]) -> "RatingDataset":
        inputs = [self.classifier_inputs[row] for row in np.flatnonzero(rows)]
        return RatingDataset(
            inputs, self.patients[rows], self.is_primary[rows], self.soft_labels[rows], self.class_labels[rows]
        )

    @property
    def has_class_label(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.class_labels)

    @property
    def features(self) -> FloatArray:
        return np.array([inputs.features for inputs in self.classifier_inputs])

    @property
    def summary(self) -> str:
        return f"{self.is_primary.sum()} nodules of {len(set(self.patients))} patients"


def load_rating_dataset(
    config: TrainingConfig, cases: Sequence[DatasetCase], label_column: LabelColumn
) -> RatingDataset:
    """Load the cases with a value in `label_column`. A class with too few patients is rejected before any I/O."""
    labelled = [(case, label) for case in cases if (label := LABEL_PARSERS[label_column](case))]
    patient_count = min(
        len({case.patient for case, label in labelled if label.class_label == value}) for value in (0, 1)
    )
    if patient_count < _MIN_PATIENTS_PER_CLASS:
        raise InputError(
            f"{config.table_path.name}: by the column {label_column}, the rarer class has {patient_count} patients. "
            f"At least {_MIN_PATIENTS_PER_CLASS} are needed: fill in that column, or add cases."
        )
    inputs_by_case = load_classifier_inputs(config, [case for case, _ in labelled])
    mask_counts = [len(case_inputs) for case_inputs in inputs_by_case]
    soft_labels, class_labels = np.repeat([label for _, label in labelled], mask_counts, axis=0).T
    patients = np.repeat([case.patient for case, _ in labelled], mask_counts)
    is_primary = np.concatenate([np.arange(count) == 0 for count in mask_counts])
    return RatingDataset(
        [inputs for case_inputs in inputs_by_case for inputs in case_inputs],
        patients,
        is_primary,
        soft_labels,
        class_labels,
    )


def load_classifier_inputs(config: TrainingConfig, cases: Sequence[DatasetCase]) -> list[list[ClassifierInputs]]:
    """Return, for each case, the inputs for each method's mask from a central seed point, then for the readers'."""
    models = config.trained_models
    # Load first: a corrupt model raises InputError, which would be mistaken for a rejected seed point below.
    models.load_network(NODULE_SEGMENTATION_MODEL)

    def prepare_segmented_crop(case: DatasetCase) -> NamedArrays:
        return _add_segmentations(prepare_nodule_crop(case), models)

    inputs_by_case = []
    for arrays in load_prepared_cases(config, cases, prepare_segmented_crop):
        ct = convert_arrays_to_volume(arrays)
        inputs_by_case.append(
            [extract_classifier_inputs(ct, ct.replace_voxels(voxels)) for voxels in arrays["outlines"]]
        )
    return inputs_by_case


def _add_segmentations(arrays: NamedArrays, models: ModelStore) -> NamedArrays:
    ct, consensus_mask = convert_arrays_to_volume(arrays), arrays.pop("truth") > 50
    inside_lps_mm = ct.grid.map_kji_to_lps(np.argwhere(consensus_mask))
    seed_point = as_point(inside_lps_mm[np.linalg.norm(inside_lps_mm - inside_lps_mm.mean(axis=0), axis=1).argmin()])
    masks = []
    for method in Method:
        with suppress(InputError):
            masks.append(
                create_label_map(ct.grid, [(1, segment_nodule(ct, seed_point, method, models))]).voxels_kji > 0
            )
    return arrays | {"outlines": np.array([*masks, consensus_mask])}
