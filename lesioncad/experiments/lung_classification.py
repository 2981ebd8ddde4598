"""Compares lung nodule classifiers. Each is fitted to the split `train` and evaluated on another split."""

import shutil
from collections.abc import Sequence

import numpy as np

from lesioncad.datasets.labels import DENSITY_CLASSES, parse_density_label
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.errors import InputError
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.experiments.malignancy import build_malignancy_table
from lesioncad.experiments.spiculation import build_spiculation_table
from lesioncad.lung.classification.classifiers import T_CATEGORIES, predict_anfis_memberships
from lesioncad.training.config import TrainingConfig
from lesioncad.training.lung.anfis import build_scaled_examples
from lesioncad.training.lung.rating_dataset import load_classifier_inputs, load_rating_dataset

_ABSENT_CALCIFICATION_RATING = 6
_CALCIFICATION_CLASSES = ("not calcified", "calcified")


def compare_lung_classifiers(config: EvaluationConfig) -> list[ResultTable]:
    if config.split in (None, "train"):
        raise InputError(
            f"--split is {config.split or 'all'}, but these classifiers are fitted to the split train. "
            "Evaluate them on another, such as val."
        )
    training_config = TrainingConfig(
        config.table_path, config.output_directory / "ratings", "", progress=lambda _, step: config.progress(0, step)
    )
    training_cases, test_cases = read_cases(config.table_path, "train"), read_cases(config.table_path, config.split)
    try:
        tables = [
            build_spiculation_table(
                config,
                *(load_rating_dataset(training_config, cases, "spiculation") for cases in (training_cases, test_cases)),
            )
        ]
        training_set, test_set = (
            load_rating_dataset(training_config, cases, "malignancy") for cases in (training_cases, test_cases)
        )
        tables.append(build_malignancy_table(config, training_set, test_set, training_config))
        return [*tables, *_build_confusion_tables(config, training_config, test_cases)]
    finally:
        shutil.rmtree(training_config.work_directory, ignore_errors=True)


def _build_confusion_tables(
    config: EvaluationConfig, training_config: TrainingConfig, cases: list[DatasetCase]
) -> list[ResultTable]:
    primary_inputs = [case_inputs[0] for case_inputs in load_classifier_inputs(training_config, cases)]
    density_pairs, calcification_pairs = [], []
    for case, nodule_inputs in zip(cases, primary_inputs, strict=True):
        if reference_density := parse_density_label(case):
            density_pairs.append((reference_density.value, nodule_inputs.density_measurement.density.value))
        if ratings := case.parse_numbers("calcification"):
            calcified = np.mean(np.array(ratings) != _ABSENT_CALCIFICATION_RATING) >= 0.5
            calcification_pairs.append(
                (
                    _CALCIFICATION_CLASSES[int(calcified)],
                    _CALCIFICATION_CLASSES[nodule_inputs.density_measurement.calcified],
                )
            )
    inputs, categories = build_scaled_examples(primary_inputs)
    predicted_categories = [
        max(memberships := predict_anfis_memberships(row, config.models), key=memberships.__getitem__) for row in inputs
    ]
    reference_categories = [T_CATEGORIES[category] for category in categories]
    note = f"{len(cases)} nodules of {len({case.patient for case in cases})} patients, outlined from a click."
    return [
        ResultTable(
            "density", "Density", _build_confusion_rows("Median texture rating", DENSITY_CLASSES, density_pairs), note
        ),
        ResultTable(
            "calcification",
            "Calcification",
            _build_confusion_rows("Half of the readers or more", _CALCIFICATION_CLASSES, calcification_pairs),
            note,
        ),
        ResultTable(
            "anfis",
            "ANFIS's strongest membership",
            _build_confusion_rows(
                "TNM size rule", T_CATEGORIES, list(zip(reference_categories, predicted_categories, strict=True))
            ),
            f"{note} Each also enlarged to a size between 20 and 110 mm.",
        ),
    ]


def _build_confusion_rows(
    reference_title: str, classes: Sequence[str], pairs: list[tuple[str, str]]
) -> list[ResultRow]:
    """Return one row for each reference class, from (reference, prediction) `pairs`."""
    return [
        {
            reference_title: reference,
            **{f"Called {prediction}": pairs.count((reference, prediction)) for prediction in classes},
        }
        for reference in classes
    ]
