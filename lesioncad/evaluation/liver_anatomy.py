"""Evaluates the Couinaud segments, the veins, the lesions' long axes, and segmentation from a diameter."""

from pathlib import Path

import numpy as np

from lesioncad.datasets.ground_truth import compute_equivalent_diameter_mm
from lesioncad.datasets.manifest import DatasetCase
from lesioncad.evaluation.config import ResultRow
from lesioncad.evaluation.metrics import compute_dice
from lesioncad.evaluation.results import CaseScores
from lesioncad.guidelines.brisbane import SEGMENT_NUMBERS, Operation
from lesioncad.images.label_maps import resample_labels
from lesioncad.images.masks import compute_mask_dice, count_overlap_voxels, iterate_connected_components
from lesioncad.images.measurements import measure_axes_on_longest_slices
from lesioncad.images.volume import Volume
from lesioncad.io.ct import read_ct
from lesioncad.liver.anatomy.labels import Vein
from lesioncad.liver.findings import FIRST_LESION_LABEL, LiverResult
from lesioncad.liver.parenchyma import estimate_parenchyma_hu
from lesioncad.liver.segmentation.diameter import segment_tumour_from_diameter
from lesioncad.models.store import ModelStore

MIN_LESION_DIAMETER_MM = 10
_AXIS_TOLERANCE = 0.15
_MEAN_TITLES = {
    "segment_dice": "Couinaud segments, mean Dice",
    "left_liver_error_points": "Error of the left liver's share (points)",
    "vein_dice": "Veins inside the liver, Dice",
    "portal_dice": "Portal vein, Dice",
    "hepatic_dice": "Hepatic veins, Dice",
}


def read_reference_labels(case: DatasetCase, table_path: Path, column: str) -> Volume | None:
    if not case.columns.get(column):
        return None
    return read_ct(table_path.parent / case.columns[column]).to_canonical_orientation()


def score_segments(segments: Volume | None, reference: Volume) -> ResultRow:
    """Return no scores for a liver that was judged partly imaged, which has no segments."""
    if segments is None:
        return {}
    predicted, expected = resample_labels(segments, reference.grid).voxels_kji, reference.voxels_kji
    is_labelled = (predicted > 0) | (expected > 0)
    predicted, expected = predicted[is_labelled], expected[is_labelled]
    left_segments = list(Operation.LEFT_HEPATECTOMY.segments)
    predicted_left, expected_left = (
        np.isin(labels[labels > 0], left_segments).mean() for labels in (predicted, expected)
    )
    return {
        "segment_dice": float(np.mean([compute_dice(predicted == n, expected == n) for n in SEGMENT_NUMBERS])),
        "left_liver_error_points": float(100 * abs(predicted_left - expected_left)),
    }


def score_veins(veins: Volume, reference: Volume, truth: Volume) -> ResultRow:
    """Compare inside the reference liver only, because reference veins run on outside it for varying lengths."""
    in_liver = truth.voxels_kji > 0
    predicted, expected = resample_labels(veins, reference.grid).voxels_kji[in_liver], reference.voxels_kji[in_liver]
    by_vein = {f"{vein.name.lower()}_dice": compute_dice(predicted == vein, expected == vein) for vein in Vein}
    return {"vein_dice": compute_dice(predicted > 0, expected > 0), **by_vein}


def score_diameters(ct: Volume, truth: Volume, result: LiverResult, models: ModelStore) -> ResultRow:
    """Count the reference lesions whose long axis is measured well, and sum their Dice when it is given."""
    parenchyma_hu = estimate_parenchyma_hu(ct, result.liver_mask)
    accurate_count, dice_sum = 0, 0.0
    tumours = truth.replace_voxels(truth.voxels_kji >= FIRST_LESION_LABEL)
    for reference in iterate_connected_components(tumours, fully_connected=True):
        if compute_equivalent_diameter_mm(reference) < MIN_LESION_DIAMETER_MM:
            continue
        axis = measure_axes_on_longest_slices(reference).long
        overlaps = [count_overlap_voxels(mask, reference) for mask in result.lesion_masks]
        if any(overlaps):
            measured_mm = result.findings.lesions[int(np.argmax(overlaps))].long_axis_mm
            accurate_count += abs(measured_mm / axis.length_mm - 1) <= _AXIS_TOLERANCE
        mask = segment_tumour_from_diameter(ct, (axis.start_lps_mm, axis.end_lps_mm), parenchyma_hu, models)
        dice_sum += compute_mask_dice(mask, reference)
    return {"long_axes_accurate": int(accurate_count), "diameter_dice_sum": dice_sum}


def summarise_anatomy_metrics(scores: CaseScores) -> list[ResultRow]:
    """Return the metrics for which any case has a reference."""
    scored_columns = {column for row in scores.rows for column in row}
    ratio_titles = {
        "long_axes_accurate": f"Long axis within {_AXIS_TOLERANCE:.0%}, of those lesions",
        "diameter_dice_sum": "Dice from the reference's long axis, mean by lesion",
    }
    return [
        *(
            scores.compute_ratio(title, name, "lesions")
            for name, title in ratio_titles.items()
            if name in scored_columns
        ),
        *(scores.compute_mean(title, name) for name, title in _MEAN_TITLES.items() if name in scored_columns),
    ]
