"""Evaluates liver and tumour segmentation. In the reference, 1 is liver and 2 or more is tumour."""

from dataclasses import asdict

import numpy as np

from lesioncad.datasets.ground_truth import read_labelled_liver
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.evaluation import liver_anatomy
from lesioncad.evaluation.config import ResultRow, ResultTable, TaskEvaluationConfig
from lesioncad.evaluation.liver_anatomy import MIN_LESION_DIAMETER_MM
from lesioncad.evaluation.metrics import compute_lesion_coverage, compute_segmentation_metrics
from lesioncad.evaluation.results import CaseScores, record_input_error, score_cases
from lesioncad.images.volume import Mask, Volume, create_label_map
from lesioncad.liver.analysis import segment_and_measure_liver
from lesioncad.liver.findings import FIRST_LESION_LABEL, MM3_PER_ML, LiverResult

_MIN_DETECTED_FRACTION = 0.1
METRIC_TITLES = {"dice": "Dice", "voe": "VOE", "rvd": "RVD", "asd_mm": "ASD (mm)", "msd_mm": "MSD (mm)"}


def evaluate_liver_segmentation(config: TaskEvaluationConfig) -> list[ResultTable]:
    scores = score_cases(
        config,
        read_cases(config.table_path, config.split),
        lambda case: score_liver_case(case, config, with_anatomy=True),
    )
    for structure in ("liver", "tumour"):
        scores.plot_dice(
            f"{structure}_dice", f"{structure}_ml", f"Reference {structure} volume (ml)", config.output_directory
        )
    return scores.build_tables(
        "Liver and tumours" + ("" if config.crf else ", without the CRF"),
        [*summarise_liver_metrics(scores), *liver_anatomy.summarise_anatomy_metrics(scores)],
        "scans",
    )


def score_label_maps(predicted_labels: Volume, reference_labels: Volume) -> ResultRow:
    """Compare two label maps on one grid. A reference without tumours yields false lesions but no tumour metrics."""
    predicted_tumours, reference_tumours = (
        predicted_labels.voxels_kji >= FIRST_LESION_LABEL,
        reference_labels.voxels_kji >= FIRST_LESION_LABEL,
    )
    row: ResultRow = {}
    for structure, prediction, reference in (
        ("liver", predicted_labels.voxels_kji > 0, reference_labels.voxels_kji > 0),
        ("tumour", predicted_tumours, reference_tumours),
    ):
        if reference.any():
            row |= {
                f"{structure}_{name}": value
                for name, value in asdict(
                    compute_segmentation_metrics(prediction, reference, reference_labels.grid)
                ).items()
            }
            row[f"{structure}_ml"] = (
                int(np.count_nonzero(reference)) * reference_labels.grid.voxel_volume_mm3 / MM3_PER_ML
            )
    reference_diameters_mm, reference_coverage = compute_lesion_coverage(
        reference_tumours, predicted_tumours, reference_labels.grid
    )
    predicted_diameters_mm, predicted_coverage = compute_lesion_coverage(
        predicted_tumours, reference_tumours, reference_labels.grid
    )
    is_counted = reference_diameters_mm >= MIN_LESION_DIAMETER_MM
    return row | {
        "lesions": int(np.sum(is_counted)),
        "lesions_found": int(np.sum(is_counted & (reference_coverage >= _MIN_DETECTED_FRACTION))),
        "false_lesions": int(np.sum((predicted_diameters_mm >= MIN_LESION_DIAMETER_MM) & (predicted_coverage == 0))),
        "false_of_any_size": int(np.sum(predicted_coverage == 0)),
    }


def summarise_liver_metrics(scores: CaseScores) -> list[ResultRow]:
    lesion_count = int(scores.get_column("lesions").sum())
    return [
        *(scores.compute_mean(f"Liver {title}", f"liver_{name}") for name, title in METRIC_TITLES.items()),
        scores.compute_metric("Lowest liver Dice", np.min, "liver_dice"),
        *(scores.compute_mean(f"Tumour {title}", f"tumour_{name}") for name, title in METRIC_TITLES.items()),
        scores.compute_ratio(
            f"Recall, of {lesion_count} lesions from {MIN_LESION_DIAMETER_MM} mm", "lesions_found", "lesions"
        ),
        scores.compute_mean(f"False lesions a scan, from {MIN_LESION_DIAMETER_MM} mm", "false_lesions"),
        scores.compute_mean("False lesions a scan, of any size", "false_of_any_size"),
    ]


def score_liver_case(case: DatasetCase, config: TaskEvaluationConfig, *, with_anatomy: bool = False) -> ResultRow:
    ct, truth = read_labelled_liver(case)
    row: ResultRow = {}
    masks: list[tuple[int, Mask]] = []
    with record_input_error(row):
        vessels = with_anatomy and bool(case.columns.get("vessels"))
        result = segment_and_measure_liver(ct, config.models, crf=config.crf, vessels=vessels)
        masks = result.get_labelled_masks()
        if with_anatomy:
            row |= _score_anatomy(case, config, ct, truth, result)
    return score_label_maps(create_label_map(ct.grid, masks), truth) | row


def _score_anatomy(
    case: DatasetCase, config: TaskEvaluationConfig, ct: Volume, truth: Volume, result: LiverResult
) -> ResultRow:
    row = liver_anatomy.score_diameters(ct, truth, result, config.models)
    if segments := liver_anatomy.read_reference_labels(case, config.table_path, "couinaud"):
        row |= liver_anatomy.score_segments(result.anatomy.segments, segments)
    if result.anatomy.veins and (veins := liver_anatomy.read_reference_labels(case, config.table_path, "vessels")):
        row |= liver_anatomy.score_veins(result.anatomy.veins, veins, truth)
    return row
