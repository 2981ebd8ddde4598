"""Evaluates thyroid nodule segmentation and classification, from a box or without a prompt."""

import numpy as np

from lesioncad.datasets.labels import parse_thyroid_label
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.datasets.thyroid import read_labelled_frame
from lesioncad.evaluation.config import ResultRow, ResultTable, TaskEvaluationConfig
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.evaluation.results import record_input_error, score_cases
from lesioncad.images.ultrasound import PixelLayout, Ultrasound
from lesioncad.thyroid.analysis import analyse_frame
from lesioncad.thyroid.findings import Method, SuspicionClassifier

_SIZE_TITLE = "Reference area (pixels)"


def evaluate_box_segmentation(config: TaskEvaluationConfig) -> list[ResultTable]:
    scores = score_cases(
        config, read_cases(config.table_path, config.split), lambda case: _score_case(case, config, from_box=True)
    )
    scores.plot_dice("dice", "area_px", _SIZE_TITLE, config.output_directory)
    metric_rows = [
        scores.compute_mean("Dice", "dice"),
        scores.evaluate_classifier("Suspicion", "suspicious", "suspicion_probability", config.output_directory),
        scores.evaluate_classifier(
            "Malignancy by biopsy", "malignant", "suspicion_probability", config.output_directory
        ),
    ]
    return scores.build_tables(
        f"Thyroid nodules from a box: {config.method}, {config.classifier}", metric_rows, "outlines"
    )


def evaluate_thyroid_detection(config: TaskEvaluationConfig) -> list[ResultTable]:
    """Compare the union of the detected nodules in each image with the union of its reference masks."""
    images = list({case.input_path: case for case in read_cases(config.table_path, config.split)}.values())
    scores = score_cases(config, images, lambda case: _score_case(case, config, from_box=False))
    scores.plot_dice("dice", "area_px", _SIZE_TITLE, config.output_directory)
    return scores.build_tables(
        f"Thyroid nodules with no prompt: {config.method}", [scores.compute_mean("Dice", "dice")], "images"
    )


def _score_case(case: DatasetCase, config: TaskEvaluationConfig, from_box: bool) -> ResultRow:
    labelled = read_labelled_frame(case)
    ultrasound = Ultrasound.from_pixels(labelled.frame[None], layout=PixelLayout(pixel_aspect=labelled.pixel_aspect))
    reference = labelled.nodule_mask if from_box else labelled.all_nodules_mask
    row: ResultRow = {"area_px": int(np.count_nonzero(reference))}
    if from_box:
        row |= {
            "suspicious": parse_thyroid_label(case, False),
            "malignant": parse_thyroid_label(case, True),
            "suspicion_probability": 0.0,
        }
    predicted_mask, boxes = np.zeros_like(reference), [labelled.box_xyxy] if from_box else []
    with record_input_error(row):
        result = analyse_frame(
            ultrasound, boxes, 0, Method(config.method), SuspicionClassifier(config.classifier), config.models
        )
        for mask in result.masks:
            predicted_mask |= ultrasound.extract_largest_slice(mask)[1]
        if from_box:
            row["suspicion_probability"] = result.nodules[0].suspicion_probability
    return {"dice": compute_dice(predicted_mask, reference)} | row
