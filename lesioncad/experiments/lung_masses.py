"""Detection of what LIDC-IDRI lacks: synthetic masses, pairs of nodules and scattered nodules in real scans."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from lesioncad.datasets.manifest import read_cases
from lesioncad.datasets.nodule_insertion import blend_excess_hu
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.images.grid import FloatArray
from lesioncad.images.masks import count_overlap_voxels, count_voxels
from lesioncad.images.measurements import get_slice_thickness_mm
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.lung.analysis import detect_nodules
from lesioncad.lung.detection.candidates import find_candidates
from lesioncad.lung.detection.lung_mask import close_mask, segment_aerated_lungs
from lesioncad.lung.measurement.diameters import measure_diameters
from lesioncad.models.store import ModelStore

_MASSES = ((30, True), (70, False), (40, False), (100, False), (55, False), (45, True))
"""Diameter in mm, and whether the mass has a cavity. Each scan takes the next two, one in each lung."""
_NODULE_DIAMETER_MM, _PAIR_DISTANCE_MM = 6.5, 12
_PAIR_COUNT, _SCATTERED_COUNT, _CLUSTER_SCAN_COUNT = 12, 500, 2
_SOLID_EXCESS_HU, _CAVITY_FRACTION, _SIZE_TOLERANCE = 880, 0.7, 0.15


@dataclass(frozen=True)
class _Lungs:
    mask: Mask
    sites_lps_mm: FloatArray
    depths_mm: FloatArray


def evaluate_synthetic_lesions(config: EvaluationConfig) -> list[ResultTable]:
    cases, rng = read_cases(config.table_path, config.split), np.random.default_rng(0)
    mass_rows, cluster_rows = list[ResultRow](), list[ResultRow]()
    for index, case in enumerate(cases):
        config.progress(index / len(cases), f"Scan {index + 1} of {len(cases)}")
        ct = read_ct(case.input_path).to_canonical_orientation()
        mask = close_mask(segment_aerated_lungs(ct), 1, max_hole_cm2=2)
        kji, depth_mm = (
            np.argwhere(mask.voxels_kji),
            ndimage.distance_transform_edt(mask.voxels_kji, mask.grid.spacing_kji_mm),
        )
        lungs = _Lungs(mask, mask.grid.map_kji_to_lps(kji), depth_mm[*kji.T])
        mass_rows += [{"Scan": case.id} | row for row in _score_masses(ct, lungs, index, rng, config.models)]
        if index < _CLUSTER_SCAN_COUNT:
            cluster_rows += [{"Scan": case.id} | row for row in _score_clusters(ct, lungs, rng, config.models)]
    correct_count = sum(row["Correct"] == "yes" for row in mass_rows)
    note = f"{correct_count} of {len(mass_rows)} are listed once, within {_SIZE_TOLERANCE:.0%} of their long axis."
    return [
        ResultTable("masses", "Synthetic masses", mass_rows, note),
        ResultTable(
            "clusters", f"Synthetic nodules of {_NODULE_DIAMETER_MM} mm", cluster_rows, "At the default setting."
        ),
    ]


def _score_masses(
    scan: Volume, lungs: _Lungs, scan_index: int, rng: np.random.Generator, models: ModelStore
) -> Iterator[ResultRow]:
    """Insert a mass into each lung. The lung's surface cuts it, so most lie against the wall or the mediastinum."""
    ct, masses = scan.replace_voxels(scan.voxels_kji.copy()), []
    is_left = lungs.sites_lps_mm[:, 0] > np.median(lungs.sites_lps_mm[:, 0])
    for side in (0, 1):
        diameter_mm, has_cavity = _MASSES[(2 * scan_index + side) % len(_MASSES)]
        is_eligible = (is_left == side) & (lungs.depths_mm > min(diameter_mm / 4, 18))
        truth = _insert_ball(ct, lungs.mask, rng.choice(lungs.sites_lps_mm[is_eligible]), diameter_mm, has_cavity)
        masses.append((truth, has_cavity))
    result = detect_nodules(ct, models=models)
    for truth, has_cavity in masses:
        expected_mm = measure_diameters(truth, get_slice_thickness_mm(ct)).axes.long.length_mm
        lengths_mm = [
            nodule.long_axis_mm
            for nodule, mask in zip(result.nodules, result.masks, strict=True)
            if count_overlap_voxels(mask, truth) > count_voxels(mask) / 4
        ]
        is_correct = len(lengths_mm) == 1 and math.isclose(lengths_mm[0] / expected_mm, 1, abs_tol=_SIZE_TOLERANCE)
        yield {
            "Long axis (mm)": round(expected_mm),
            "Cavity": "yes" if has_cavity else "no",
            "Listed (mm)": ", ".join(f"{length_mm:.0f}" for length_mm in lengths_mm),
            "Correct": "yes" if is_correct else "no",
        }


def _score_clusters(scan: Volume, lungs: _Lungs, rng: np.random.Generator, models: ModelStore) -> Iterator[ResultRow]:
    directions = rng.normal(size=(_PAIR_COUNT, 3))
    half_offsets_mm = directions / np.linalg.norm(directions, axis=1, keepdims=True) * _PAIR_DISTANCE_MM / 2
    pair_centres = _sample_separated_sites(
        lungs.sites_lps_mm[lungs.depths_mm > _PAIR_DISTANCE_MM], _PAIR_COUNT, 35, rng
    )
    layouts = {
        f"Pairs {_PAIR_DISTANCE_MM} mm apart": np.concatenate(
            [pair_centres + sign * half_offsets_mm[: len(pair_centres)] for sign in (1, -1)]
        ),
        "Scattered": _sample_separated_sites(
            lungs.sites_lps_mm[lungs.depths_mm > 5], _SCATTERED_COUNT, _PAIR_DISTANCE_MM, rng
        ),
    }
    for name, sites_lps_mm in layouts.items():
        ct = scan.replace_voxels(scan.voxels_kji.copy())
        for site_lps_mm in sites_lps_mm:
            _insert_ball(ct, lungs.mask, site_lps_mm, _NODULE_DIAMETER_MM, has_cavity=False)
        detections = find_candidates(ct, models)
        centres = [
            candidate.centre_lps_mm
            for candidate in detections.candidates
            if candidate.score >= detections.default_threshold
        ]
        distances_mm, _ = KDTree(np.reshape(centres, (-1, 3))).query(sites_lps_mm)
        yield {
            "Layout": name,
            "Nodules": len(sites_lps_mm),
            "Detected": int(np.sum(distances_mm <= _NODULE_DIAMETER_MM / 2)),
        }


def _sample_separated_sites(
    sites_lps_mm: FloatArray, count: int, min_distance_mm: float, rng: np.random.Generator
) -> FloatArray:
    chosen: list[FloatArray] = []
    while len(chosen) < count and len(sites_lps_mm):
        chosen.append(rng.choice(sites_lps_mm))
        sites_lps_mm = sites_lps_mm[np.linalg.norm(sites_lps_mm - chosen[-1], axis=1) >= min_distance_mm]
    return np.array(chosen)


def _insert_ball(ct: Volume, lung_mask: Mask, centre_lps_mm: FloatArray, diameter_mm: float, has_cavity: bool) -> Mask:
    """Write a ball of soft tissue into the lungs of `ct`, in place, and return its mask."""
    region = ct.crop_to_box(
        ct.grid.get_covering_box(ct.grid.create_patch_grid(centre_lps_mm, (1, 1, 1), [diameter_mm + 6] * 3))
    )
    offsets_mm = region.grid.map_kji_to_lps(np.moveaxis(np.indices(region.grid.shape_kji), 0, -1)) - centre_lps_mm
    distance_mm = np.linalg.norm(offsets_mm, axis=-1) + 1e-6
    edge_mm = np.linalg.norm(offsets_mm * region.grid.spacing_kji_mm[::-1], axis=-1) / distance_mm + 0.5
    outer, inner = (
        (0.5 + (radius_mm - distance_mm) / edge_mm).clip(0, 1)
        for radius_mm in (diameter_mm / 2, _CAVITY_FRACTION * diameter_mm / 2)
    )
    lung_fraction = resample_volume(lung_mask, region.grid, fill_value=0).voxels_kji
    excess_hu = _SOLID_EXCESS_HU * (outer - inner if has_cavity else outer) * (lung_fraction > 0)
    region.voxels_kji[:] = blend_excess_hu(region.voxels_kji, excess_hu)
    return crop_to_bounding_box(Mask((outer > 0.5) & (lung_fraction > 0.5), region.ijk_to_lps))
