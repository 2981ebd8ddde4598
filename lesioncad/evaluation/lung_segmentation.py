"""Evaluates segmentation and classification of lung nodules from a seed point, against one or more readers."""

from itertools import combinations

import numpy as np

from lesioncad.datasets import labels
from lesioncad.datasets.ground_truth import (
    compute_consensus_mask,
    compute_equivalent_diameter_mm,
    find_deepest_point,
    read_labelled_ct,
    unpack_reader_masks,
)
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.errors import InputError
from lesioncad.evaluation.config import ResultRow, ResultTable, TaskEvaluationConfig
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.evaluation.results import record_input_error, score_cases
from lesioncad.images.grid import BoolArray, Point, as_point
from lesioncad.images.volume import Mask, Volume, create_label_map
from lesioncad.lung.analysis import analyse_seed_points
from lesioncad.lung.findings import Method, SpiculationClassifier

_PARSER_BY_RESULT_COLUMN = {
    "spiculated": labels.parse_spiculation_label,
    "suspicious": labels.parse_malignancy_label,
    "malignant": labels.parse_biopsy_label,
}


def evaluate_nodule_crops(config: TaskEvaluationConfig) -> list[ResultTable]:
    scores = score_cases(config, read_cases(config.table_path, config.split), lambda case: _score_case(case, config))
    scores.plot_dice(
        "dice", "diameter_mm", "Diameter of a ball of the reference's volume (mm)", config.output_directory
    )
    metric_rows = [
        scores.compute_mean("Dice", "dice"),
        scores.compute_metric("Share with Dice below 0.5", lambda dice_values: np.mean(dice_values < 0.5), "dice"),
        scores.compute_mean("Dice with each reader", "dice_with_each_reader"),
        scores.compute_mean("Dice among the readers", "dice_among_readers"),
        scores.evaluate_classifier("Spiculation", "spiculated", "spiculation_probability", config.output_directory),
        scores.evaluate_classifier(
            "Malignancy rating", "suspicious", "malignancy_probability", config.output_directory
        ),
        scores.evaluate_classifier(
            "Malignancy by biopsy", "malignant", "malignancy_probability", config.output_directory
        ),
    ]
    return scores.build_tables(f"Nodules from a click: {config.method}, {config.classifier}", metric_rows, "nodules")


def get_seed_point(case: DatasetCase, nodule_mask: Mask) -> Point:
    """Return the case's `point` column, or else the deepest point of `nodule_mask`."""
    if point := case.parse_numbers("point"):
        if len(point) != 3:
            raise InputError(f"Case {case.id}: point has {len(point)} numbers. Expected space-separated L, P and S.")
        return as_point(point)
    return find_deepest_point(nodule_mask)


def merge_masks_on_scan(ct: Volume, masks: tuple[Mask, ...]) -> BoolArray:
    return np.asarray(create_label_map(ct.grid, [(1, mask) for mask in masks]).voxels_kji > 0)


def _score_case(case: DatasetCase, config: TaskEvaluationConfig) -> ResultRow:
    ct, truth = read_labelled_ct(case)
    reader_masks = unpack_reader_masks(case, truth)
    reference = ct.replace_voxels(compute_consensus_mask(case, reader_masks))
    point, masks = get_seed_point(case, reference), tuple[Mask, ...]()
    row: ResultRow = {
        name: label.class_label if (label := parse_label(case)) else None
        for name, parse_label in _PARSER_BY_RESULT_COLUMN.items()
    }
    row |= {
        "diameter_mm": compute_equivalent_diameter_mm(reference),
        "spiculation_probability": 0.0,
        "malignancy_probability": 0.0,
    }
    with record_input_error(row):
        result = analyse_seed_points(
            ct, [point], Method(config.method), SpiculationClassifier(config.classifier), config.models
        )
        masks, (nodule,) = result.masks, result.nodules
        row["spiculation_probability"] = nodule.spiculation_probability
        row["malignancy_probability"] = nodule.malignancy_probability
    predicted_mask = merge_masks_on_scan(ct, masks)
    if len(reader_masks) > 1:
        row["dice_with_each_reader"] = float(np.mean([compute_dice(predicted_mask, reader) for reader in reader_masks]))
        row["dice_among_readers"] = float(np.mean([compute_dice(*pair) for pair in combinations(reader_masks, 2)]))
    return {"dice": compute_dice(predicted_mask, reference.voxels_kji)} | row
