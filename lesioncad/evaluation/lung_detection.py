"""Evaluates whole chest scans: nodule detection by LUNA16's rules, and segmentation from seed points."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lesioncad.datasets.ground_truth import (
    FINDINGS_FILE,
    IGNORED_FILE,
    MIN_AGREEING_READERS,
    compute_equivalent_diameter_mm,
    read_labelled_ct,
)
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.errors import InputError
from lesioncad.evaluation.config import ResultRow, ResultTable, TaskEvaluationConfig
from lesioncad.evaluation.lung_segmentation import get_seed_point
from lesioncad.evaluation.results import record_input_error, score_cases
from lesioncad.images.grid import Point
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.volume import crop_to_bounding_box
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.io.ct import read_ct
from lesioncad.lung import analysis
from lesioncad.lung.findings import LungNodule, Method, SpiculationClassifier

_MIN_RADIUS_MM, _UNSIZED_RADIUS_MM = 3, 5
_LUNA16_RATES = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)


@dataclass(frozen=True)
class ReferenceFinding:
    row: DatasetCase
    is_required: bool

    def is_hit_by(self, centre_lps_mm: Point) -> bool:
        centre, diameter_mm = self.row.parse_numbers("centre"), max(self.row.parse_numbers("diameter_mm"), default=0)
        if len(centre) != 3:
            raise InputError(
                f"Case {self.row.id}: a finding's centre is {centre}. Expected space-separated L, P and S."
            )
        radius_mm = max(diameter_mm / 2, _MIN_RADIUS_MM) if diameter_mm > 0 else _UNSIZED_RADIUS_MM
        return math.dist(centre, centre_lps_mm) <= radius_mm


def evaluate_nodule_detection(config: TaskEvaluationConfig) -> list[ResultTable]:
    cases = read_cases(config.table_path, config.split)
    findings = read_reference_findings(config.table_path, cases)
    hit_scores: list[float] = []
    false_scores: list[float] = []

    def score_case(case: DatasetCase) -> ResultRow:
        ct, threshold = read_ct(case.input_path), 0.0
        row: ResultRow = {}
        nodules: tuple[LungNodule, ...] = ()
        with record_input_error(row):
            result = analysis.detect_nodules(
                ct, Method(config.method), SpiculationClassifier(config.classifier), config.models, threshold=0
            )
            nodules, threshold = result.nodules, result.notes.default_threshold or 0.0
        case_hit_scores, case_false_scores = match_detections(
            [(nodule.centre_lps_mm, nodule.detection_score or 0.0) for nodule in nodules], findings[case.id]
        )
        hit_scores.extend(case_hit_scores)
        false_scores.extend(case_false_scores)
        detected_count, false_positives = (
            sum(value >= threshold for value in scores) for scores in (case_hit_scores, case_false_scores)
        )
        return {"nodules": len(case_hit_scores), "found": detected_count, "false_positives": false_positives} | row

    scores = score_cases(config, cases, score_case)
    plot_froc(config.output_directory / "froc.png", hit_scores, false_scores, len(cases))
    metric_rows: list[ResultRow] = [
        scores.compute_ratio(f"Sensitivity, of {len(hit_scores)} nodules", "found", "nodules"),
        scores.compute_mean("False positives a scan", "false_positives"),
        {
            "Figure": "Mean sensitivity at 1/8 to 8 false positives a scan",
            "Value": compute_mean_sensitivity(hit_scores, false_scores, len(cases)),
            "Cases": len(cases),
            "Patients": len({case.patient for case in cases}),
        },
    ]
    return scores.build_tables("Nodule search at the default setting", metric_rows, "scans")


def evaluate_seeded_segmentation(config: TaskEvaluationConfig) -> list[ResultTable]:
    cases = read_cases(config.table_path, config.split)
    findings = read_reference_findings(config.table_path, cases)
    scores = score_cases(config, cases, lambda case: _score_seed_points(case, findings[case.id], config))
    scores.plot_dice(
        "dice", "diameter_mm", "Diameter of a ball of the reference's volume (mm)", config.output_directory
    )
    metric_rows = [scores.compute_mean("Dice", "dice"), scores.compute_metric("Lowest Dice", np.min, "dice")]
    return scores.build_tables(f"Clicks in whole scans: {config.method}", metric_rows, "nodules")


def read_reference_findings(table_path: Path, cases: list[DatasetCase]) -> dict[str, list[ReferenceFinding]]:
    """Read the findings and ignored findings beside `table_path`, by scan. One without `readers` is required."""
    case_by_id, findings = {case.id: case for case in cases}, defaultdict(list)
    for name in (FINDINGS_FILE, IGNORED_FILE):
        path = table_path.with_name(name)
        for columns in read_csv_table(path) if name == FINDINGS_FILE or path.exists() else []:
            if case := case_by_id.get(columns["id"]):
                row = replace(case, columns=columns)
                has_consensus = min(row.parse_numbers("readers"), default=math.inf) >= MIN_AGREEING_READERS
                findings[case.id].append(ReferenceFinding(row, name == FINDINGS_FILE and has_consensus))
    return findings


def match_detections(
    detections: list[tuple[Point, float]], findings: list[ReferenceFinding]
) -> tuple[list[float], list[float]]:
    """Return the highest score on each required finding (-inf if missed), and the scores that hit no finding."""
    hits = [
        max((score for centre, score in detections if finding.is_hit_by(centre)), default=-math.inf)
        for finding in findings
        if finding.is_required
    ]
    return hits, [score for centre, score in detections if not any(finding.is_hit_by(centre) for finding in findings)]


def _score_seed_points(
    case: DatasetCase, findings: list[ReferenceFinding], config: TaskEvaluationConfig
) -> list[ResultRow]:
    ct, truth = read_labelled_ct(case)
    rows = []
    for finding in (candidate.row for candidate in findings if candidate.is_required):
        label = int(max(finding.parse_numbers("label"), default=-1))
        reference = crop_to_bounding_box(truth.replace_voxels(truth.voxels_kji == label))
        if not reference.voxels_kji.size:
            raise InputError(
                f"Case {case.id}: the finding's label {label} is not in the truth. Correct {FINDINGS_FILE}."
            )
        point = get_seed_point(finding, reference)
        row: ResultRow = {"label": label, "diameter_mm": compute_equivalent_diameter_mm(reference), "dice": 0.0}
        with record_input_error(row):
            row["dice"] = compute_mask_dice(
                analysis.segment_nodule(ct, point, Method(config.method), config.models), reference
            )
        rows.append(row)
    return rows


def compute_mean_sensitivity(hit_scores: list[float], false_positive_scores: list[float], scan_count: int) -> float:
    """Return LUNA16's competition metric: the mean sensitivity at its seven false positive rates."""
    ranked = sorted(false_positive_scores, reverse=True)
    allowed_counts = [int(rate * scan_count) for rate in _LUNA16_RATES]
    thresholds = [ranked[count] if count < len(ranked) else -math.inf for count in allowed_counts]
    return float(np.sum(np.greater.outer(hit_scores, thresholds)) / max(1, len(hit_scores) * len(thresholds)))


def plot_froc(path: Path, hit_scores: list[float], false_positive_scores: list[float], scan_count: int) -> None:
    thresholds = np.unique([math.inf, *filter(math.isfinite, hit_scores), *false_positive_scores])[::-1]
    detected_counts, false_positive_counts = (
        len(scores) - np.searchsorted(np.sort(scores), thresholds) for scores in (hit_scores, false_positive_scores)
    )
    figure = Figure(figsize=(6, 4), dpi=90, layout="constrained")
    axes = figure.add_subplot(xlabel="False positives a scan", ylabel="Sensitivity", ylim=(-0.02, 1.02))
    axes.step(false_positive_counts / scan_count, detected_counts / max(1, len(hit_scores)), ".-", where="post")
    figure.savefig(path)
