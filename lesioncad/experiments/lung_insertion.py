"""Evaluates detection and segmentation on real nodules inserted into whole scans, which have few of their own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, cycle

import numpy as np
from scipy import ndimage

from lesioncad.datasets.ground_truth import (
    compute_consensus_mask,
    compute_equivalent_diameter_mm,
    read_labelled_ct,
    unpack_reader_masks,
)
from lesioncad.datasets.labels import DENSITY_CLASSES, parse_density_label
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.datasets.nodule_insertion import insert_nodule
from lesioncad.errors import InputError
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.evaluation.lung_detection import ReferenceFinding, match_detections, plot_froc, read_reference_findings
from lesioncad.evaluation.lung_segmentation import get_seed_point
from lesioncad.evaluation.results import CaseScores, record_input_error
from lesioncad.images.grid import Point, as_point
from lesioncad.images.masks import compute_mask_dice
from lesioncad.images.measurements import compute_centre_lps_mm
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume
from lesioncad.io.ct import read_ct
from lesioncad.lung import analysis
from lesioncad.lung.detection.lung_mask import segment_lungs

_NODULES_PER_SCAN = 14
_MIN_SEPARATION_MM = 45
_SIZE_RANGES_MM = {"Under 6 mm": (0, 6), "6 to 10 mm": (6, 10), "10 mm or more": (10, math.inf)}


@dataclass(frozen=True)
class _InsertedNodule:
    case: DatasetCase
    truth: Mask
    seed_point_lps_mm: Point


def evaluate_inserted_nodules(config: EvaluationConfig) -> list[ResultTable]:
    if config.scans_table_path is None:
        raise InputError("The nodules are set into whole chest scans. Give their table with --scans.")
    nodules, scans = read_cases(config.table_path, config.split), read_cases(config.scans_table_path, config.split)
    findings, background_cases = read_reference_findings(config.scans_table_path, scans), cycle(scans)
    rng, threshold = np.random.default_rng(0), 0.0
    rows: list[ResultRow] = []
    false_scores: list[float] = []
    starts = range(0, len(nodules), _NODULES_PER_SCAN)
    for start, scan in zip(starts, background_cases, strict=False):
        config.progress(start / len(nodules), f"Nodule {start + 1} of {len(nodules)}")
        ct = read_ct(scan.input_path).to_canonical_orientation()
        inserted_nodules = list(_insert_nodules(ct, nodules[start : start + _NODULES_PER_SCAN], findings[scan.id], rng))
        result = analysis.detect_nodules(ct, models=config.models, threshold=0)
        threshold = result.notes.default_threshold or 0.0
        detections = [(nodule.centre_lps_mm, nodule.detection_score or 0.0) for nodule in result.nodules]
        hit_scores, scan_false_scores = match_detections(
            detections, [*map(_convert_to_finding, inserted_nodules), *findings[scan.id]]
        )
        false_scores += scan_false_scores
        rows += [
            _score_nodule(config, ct, inserted, hit_score, threshold)
            for inserted, hit_score in zip(inserted_nodules, hit_scores, strict=False)
        ]
    scores = CaseScores(rows)
    plot_froc(config.output_directory / "froc.png", scores.get_column("score").tolist(), false_scores, len(starts))
    false_positive_rate = sum(score >= threshold for score in false_scores) / len(starts)
    note = (
        f"{scores.format_sample_note('nodules')} They were set into {len(scans)} scans, "
        f"{_NODULES_PER_SCAN} at a time. At the default setting, {false_positive_rate:.1f} false positives a scan."
    )
    return [
        ResultTable("set-in", "Nodules set into whole scans", list(_summarise_groups(scores)), note),
        ResultTable("set-in-by-case", "Each nodule", rows, is_per_case=True),
    ]


def _insert_nodules(
    ct: Volume, cases: Sequence[DatasetCase], findings: Sequence[ReferenceFinding], rng: np.random.Generator
) -> Iterator[_InsertedNodule]:
    """Insert `cases` into `ct` in place, away from `findings`: in turn anywhere, juxtapleural and juxtavascular."""
    lungs = segment_lungs(ct)
    coarse_hu = resample_volume(ct, lungs.grid, clip_range=(-1024, 200)).voxels_kji
    depth_mm = ndimage.distance_transform_edt(lungs.voxels_kji, lungs.grid.spacing_kji_mm)
    is_near_vessel = ndimage.maximum_filter((coarse_hu > -500) & (depth_mm > 6), 3)
    kji = np.argwhere(lungs.voxels_kji & (coarse_hu < -700) & (coarse_hu > -960))
    sites_lps_mm, depth_mm, is_near_vessel = lungs.grid.map_kji_to_lps(kji), depth_mm[*kji.T], is_near_vessel[*kji.T]
    is_free = np.ones(len(kji), bool)
    for finding in findings:
        is_free &= np.linalg.norm(sites_lps_mm - finding.row.parse_numbers("centre"), axis=1) > _MIN_SEPARATION_MM / 2
    for index, case in enumerate(cases):
        crop, reader_bits = read_labelled_ct(case)
        nodule = crop.replace_voxels(compute_consensus_mask(case, unpack_reader_masks(case, reader_bits)))
        radius_mm = compute_equivalent_diameter_mm(nodule) / 2
        is_eligible = is_free & (depth_mm > radius_mm + 1.5)
        if not is_eligible.any():
            raise InputError(
                f"Case {case.id}: the scan has no free site for a nodule of {2 * radius_mm:.0f} mm. "
                "Give scans of whole lungs with --scans."
            )
        is_preferred = is_eligible & (True, depth_mm < radius_mm + 4.5, is_near_vessel)[index % 3]
        site_lps_mm = sites_lps_mm[rng.choice(np.flatnonzero(is_preferred if is_preferred.any() else is_eligible))]
        is_free &= np.linalg.norm(sites_lps_mm - site_lps_mm, axis=1) > _MIN_SEPARATION_MM
        truth = insert_nodule(ct, crop, nodule, as_point(site_lps_mm))
        seed_offset_mm = np.subtract(get_seed_point(case, nodule), compute_centre_lps_mm(nodule))
        yield _InsertedNodule(case, truth, as_point(compute_centre_lps_mm(truth) + seed_offset_mm))


def _convert_to_finding(inserted: _InsertedNodule) -> ReferenceFinding:
    columns = {
        "centre": " ".join(map(str, compute_centre_lps_mm(inserted.truth))),
        "diameter_mm": str(compute_equivalent_diameter_mm(inserted.truth)),
    }
    return ReferenceFinding(
        DatasetCase(
            inserted.case.id, inserted.case.patient, inserted.case.input_path, inserted.case.truth_path, columns
        ),
        True,
    )


def _score_nodule(
    config: EvaluationConfig, ct: Volume, inserted: _InsertedNodule, score: float, threshold: float
) -> ResultRow:
    textures = inserted.case.parse_numbers("texture")
    row: ResultRow = {
        "id": inserted.case.id,
        "patient": inserted.case.patient,
        "diameter_mm": compute_equivalent_diameter_mm(inserted.truth),
    }
    row |= {"texture": float(np.mean(textures)) if textures else None, "score": score, "found": int(score >= threshold)}
    row |= {"dice": 0.0, "density": parse_density_label(inserted.case)}
    with record_input_error(row):
        row["dice"] = compute_mask_dice(
            analysis.segment_nodule(ct, inserted.seed_point_lps_mm, models=config.models), inserted.truth
        )
    return row


def _summarise_groups(scores: CaseScores) -> Iterator[ResultRow]:
    groups = {"All": scores.rows}
    diameters_mm = scores.get_column("diameter_mm")
    for name, (low_mm, high_mm) in _SIZE_RANGES_MM.items():
        groups[name] = list(compress(scores.rows, (low_mm <= diameters_mm) & (diameters_mm < high_mm)))
    for density in reversed(DENSITY_CLASSES):
        groups[density.capitalize()] = [row for row in scores.rows if row["density"] == density]
    for name, rows in groups.items():
        if rows:
            sensitivity, dice = (CaseScores(rows).compute_mean(name, column)["Value"] for column in ("found", "dice"))
            yield {"Nodules": name, "Count": len(rows), "Sensitivity": sensitivity, "Dice from a click": dice}
