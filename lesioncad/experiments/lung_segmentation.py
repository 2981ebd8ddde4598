"""Compares lung nodule segmentation methods: AOM by margin type, and MEM against fuzzy clustering."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lesioncad.datasets.ground_truth import compute_consensus_mask, read_labelled_ct, unpack_reader_masks
from lesioncad.datasets.labels import parse_spiculation_label
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable, ResultValue
from lesioncad.evaluation.lung_segmentation import get_seed_point, merge_masks_on_scan
from lesioncad.evaluation.metrics import compute_dice, compute_jaccard
from lesioncad.evaluation.results import (
    INPUT_ERROR_COLUMN,
    CaseScores,
    record_input_error,
    score_cases,
    validate_any_case_scored,
)
from lesioncad.evaluation.statistics import compute_classification_rates
from lesioncad.experiments.fuzzy_clustering import compute_fuzzy_memberships
from lesioncad.images.grid import BoolArray, FloatArray, Point
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.lung import analysis
from lesioncad.lung.segmentation import gvf_snake, mem
from lesioncad.lung.segmentation.convex_envelope import find_convex_envelope

type SegmentationFunction = Callable[[Volume, Point], Mask]

_FIXED_THRESHOLD_HU = -550
_ENVELOPE_MARGIN_MM = 0.5
_RATE_MARGIN_MM = 5
_AOM_METHODS = ("Fixed threshold", "Plain snake", "Improved snake", "Network")
_CLUSTERING_METHODS = ("FCM", "FLICM", "MEM")
_RATE_TITLES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "Precision", "accuracy": "Accuracy"}


def compare_lung_segmentation(config: EvaluationConfig) -> list[ResultTable]:
    functions: list[SegmentationFunction] = [
        segment_with_fixed_threshold,
        partial(gvf_snake.segment_with_gvf_snake, improved_field=False),
        gvf_snake.segment_with_gvf_snake,
        partial(analysis.segment_nodule, models=config.models),
        partial(mem.segment_with_mem, clustering=partial(_cluster_bright_class, use_local_information=False)),
        partial(mem.segment_with_mem, clustering=partial(_cluster_bright_class, use_local_information=True)),
        mem.segment_with_mem,
    ]
    methods = dict(zip(_AOM_METHODS + _CLUSTERING_METHODS, functions, strict=True))
    scores = score_cases(config, read_cases(config.table_path, config.split), lambda case: _score_case(case, methods))
    for method in methods:
        validate_any_case_scored(_filter_rows(scores, "method", method))
    return [
        _build_aom_table(scores),
        _build_clustering_table(scores),
        ResultTable("by-case", "Each case", scores.rows, is_per_case=True),
    ]


def segment_with_fixed_threshold(ct: Volume, point_lps_mm: Point) -> Mask:
    """Threshold at a fixed HU inside the snakes' convex envelope, so that only the edge detection differs."""
    envelope = find_convex_envelope(ct, point_lps_mm)
    patch = envelope.crop_scan(ct, _ENVELOPE_MARGIN_MM)
    inside_envelope = envelope.compute_signed_distance_mm(patch.grid) < _ENVELOPE_MARGIN_MM
    return patch.replace_voxels(inside_envelope & (patch.voxels_kji > _FIXED_THRESHOLD_HU))


def _cluster_bright_class(grey: FloatArray, sample_mask: BoolArray, use_local_information: bool) -> BoolArray:
    return np.asarray(
        compute_fuzzy_memberships(
            grey, sample_mask, mem.INITIAL_CLASS_MEANS, use_local_information=use_local_information
        )[1]
        > 0.5
    )


def _score_case(case: DatasetCase, methods: dict[str, SegmentationFunction]) -> list[ResultRow]:
    ct, truth = read_labelled_ct(case)
    reference = ct.replace_voxels(compute_consensus_mask(case, unpack_reader_masks(case, truth)))
    point, spiculation = get_seed_point(case, reference), parse_spiculation_label(case)
    box = ct.grid.get_covering_box(crop_to_bounding_box(reference).grid, _RATE_MARGIN_MM)
    rows = []
    for name, segment in methods.items():
        row: ResultRow = {"method": name, "spiculated": spiculation.class_label if spiculation else None}
        predicted_mask = np.zeros_like(reference.voxels_kji)
        with record_input_error(row):
            predicted_mask = merge_masks_on_scan(ct, (segment(ct, point),))
        voxel_rates = compute_classification_rates(reference.voxels_kji[box], predicted_mask[box])
        row |= {
            "aom": compute_jaccard(predicted_mask, reference.voxels_kji),
            "dice": compute_dice(predicted_mask, reference.voxels_kji),
        }
        rows.append(row | {rate: getattr(voxel_rates, rate) for rate in _RATE_TITLES})
    return rows


def _build_aom_table(scores: CaseScores) -> ResultTable:
    rows: list[ResultRow] = []
    for method in _AOM_METHODS:
        method_scores = _filter_rows(scores, "method", method)
        smooth, spiculated = (_filter_rows(method_scores, "spiculated", class_label) for class_label in (0, 1))
        rows.append(
            {"Method": method, "Smooth": _compute_mean(smooth, "aom"), "Spiculated": _compute_mean(spiculated, "aom")}
            | _compute_dice_columns(method_scores, _filter_rows(scores, "method", "Improved snake"), "improved snake")
        )
    note = f"{len(smooth.rows)} smooth and {len(spiculated.rows)} spiculated nodules, from a click."
    return ResultTable(
        "aom", "Area overlap measure with the readers' outline", rows, f"{note} {_format_patient_note(scores)}"
    )


def _build_clustering_table(scores: CaseScores) -> ResultTable:
    rows: list[ResultRow] = []
    for method in _CLUSTERING_METHODS:
        method_scores = _filter_rows(scores, "method", method)
        row: ResultRow = {
            "Method": method,
            **{title: _compute_mean(method_scores, rate) for rate, title in _RATE_TITLES.items()},
        }
        rows.append(row | _compute_dice_columns(method_scores, _filter_rows(scores, "method", "MEM"), "MEM"))
    note = f"{len(method_scores.rows)} nodules; rates are of the voxels within {_RATE_MARGIN_MM} mm of each one's box."
    return ResultTable("clustering", "MEM against fuzzy clustering", rows, f"{note} {_format_patient_note(scores)}")


def _compute_dice_columns(method_scores: CaseScores, baseline_scores: CaseScores, baseline_name: str) -> ResultRow:
    """Return the Dice, its paired difference from `baseline_scores`, and the count of rejected cases."""
    differences = method_scores.get_column("dice") - baseline_scores.get_column("dice")
    paired = CaseScores(
        [row | {"gain": float(difference)} for row, difference in zip(method_scores.rows, differences, strict=True)]
    )
    return {
        "Dice": _compute_mean(method_scores, "dice"),
        f"Dice less {baseline_name}'s": _compute_mean(paired, "gain")
        if method_scores.rows != baseline_scores.rows
        else None,
        "Refused": sum(INPUT_ERROR_COLUMN in row for row in method_scores.rows),
    }


def _filter_rows(scores: CaseScores, column: str, value: object) -> CaseScores:
    return CaseScores([row for row in scores.rows if row[column] == value])


def _compute_mean(scores: CaseScores, column: str) -> ResultValue:
    return scores.compute_mean(column, column)["Value"]


def _format_patient_note(scores: CaseScores) -> str:
    return f"{len({row['patient'] for row in scores.rows})} patients; intervals are 95%, by resampling them."
