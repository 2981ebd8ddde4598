"""The repeatability of nodule measurements, and false growth calls, on pairs simulated from one thin-slice scan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
from scipy import ndimage

from lesioncad.datasets.ground_truth import (
    compute_consensus_mask,
    compute_equivalent_diameter_mm,
    read_labelled_ct,
    unpack_reader_masks,
)
from lesioncad.datasets.manifest import DatasetCase, read_cases
from lesioncad.datasets.nodule_insertion import insert_nodule
from lesioncad.errors import InputError
from lesioncad.evaluation.config import EvaluationConfig, ResultRow, ResultTable
from lesioncad.follow_up.alignment import Alignment, ScanExtent
from lesioncad.follow_up.changes import Prior
from lesioncad.follow_up.matching import MatchCorrection
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.growth import VolumeTrend
from lesioncad.images.grid import Point, as_point
from lesioncad.images.measurements import compute_centre_lps_mm, get_slice_thickness_mm
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Mask, Volume
from lesioncad.io.ct import read_ct
from lesioncad.lung.analysis import analyse_seed_points
from lesioncad.lung.detection.lung_mask import segment_lungs
from lesioncad.lung.findings import ChestResult
from lesioncad.lung.follow_up import compute_chest_follow_up
from lesioncad.lung.review import ChestReview, Setting
from lesioncad.models.store import ModelStore

_MAX_SOURCE_THICKNESS_MM = 1.3
_THICKNESSES_MM = (1.25, 2.5, 5.0)
_DIAMETER_RANGES_MM = {
    "Under 6 mm": (0, 6),
    "6 to 10 mm": (6, 10),
    "10 mm or more": (10, math.inf),
    "All": (0, math.inf),
}
_DOUBLED_DIAMETER_MM, _DOUBLED_SOURCE_RANGE_MM = 6.0, (4.5, 9.0)
_CONTEXT_MM = 64
_MAX_SCAN_COUNT = 2
_NOISE_HU = 20
_SHARPENING_AMOUNT, _SHARPENING_SIGMA_MM = 1.0, 0.8
_REVIEW = ChestReview(Setting.INCIDENTAL)
"""In this setting, growth by either guideline counts."""


@dataclass(frozen=True)
class _Source:
    """A region of a thin-slice scan with one inserted nodule."""

    ct: Volume
    mask: Mask


def evaluate_repeatability(config: EvaluationConfig) -> list[ResultTable]:
    rng, rows, doublings = np.random.default_rng(0), list[ResultRow](), list[bool]()
    for case, crop, mask, background, site_lps_mm in _iterate_insertions(config, rng):
        source = _insert_into_region(background, site_lps_mm, crop, mask, 1)
        diameter_mm, phase = compute_equivalent_diameter_mm(mask), rng.random()
        results = {
            (thickness_mm, repeat): _measure_acquisition(source, thickness_mm, phase, repeat, rng, config.models)
            for thickness_mm in _THICKNESSES_MM
            for repeat in (0, 1)
        }
        pairs = [(thickness_mm, thickness_mm) for thickness_mm in _THICKNESSES_MM] + [_THICKNESSES_MM[:2]]
        for first_mm, second_mm in pairs:
            first, second = results[first_mm, 0], results[second_mm, 1]
            slices = f"{first_mm:g} mm" if first_mm == second_mm else f"{first_mm:g} and {second_mm:g} mm"
            row: ResultRow = {"id": case.id, "diameter_mm": diameter_mm, "slices": slices}
            rows.append(row | (_compare_pair(first, second) if first and second else {}))
        if _DOUBLED_SOURCE_RANGE_MM[0] <= diameter_mm <= _DOUBLED_SOURCE_RANGE_MM[1]:
            scale = _DOUBLED_DIAMETER_MM / diameter_mm
            sources = (_insert_into_region(background, site_lps_mm, crop, mask, scale * math.cbrt(n)) for n in (1, 2))
            prior, current = (
                _measure_acquisition(source, _THICKNESSES_MM[0], phase, repeat, rng, config.models)
                for repeat, source in enumerate(sources)
            )
            doublings.append(bool(prior and current and _get_status(current, prior) == VolumeTrend.GROWING))
    note = (
        f"{len({row['id'] for row in rows})} thin-slice nodules. A pair differs by half a slice, half a pixel, the "
        "noise, the kernel and the seed point, and is compared in both directions. A doubling of a "
        f"{_DOUBLED_DIAMETER_MM:g} mm nodule on {_THICKNESSES_MM[0]:g} mm slices was called in "
        f"{sum(doublings)} of {len(doublings)}."
    )
    return [
        ResultTable("repeatability", "One acquisition compared with itself", list(_summarise_pairs(rows)), note),
        ResultTable("repeatability-by-case", "Each pair", rows, is_per_case=True),
    ]


def _iterate_insertions(
    config: EvaluationConfig, rng: np.random.Generator
) -> Iterator[tuple[DatasetCase, Volume, Mask, Volume, Point]]:
    """Yield each thin-slice nodule with a thin-slice scan and a site in it; every third site is juxtapleural."""
    if config.scans_table_path is None:
        raise InputError("The nodules are inserted into whole chest scans. Give their table with --scans.")
    nodules = []
    for case in read_cases(config.table_path, config.split):
        crop, reader_bits = read_labelled_ct(case)
        if crop.grid.spacing_kji_mm[0] <= _MAX_SOURCE_THICKNESS_MM:
            nodules.append(
                (case, crop, crop.replace_voxels(compute_consensus_mask(case, unpack_reader_masks(case, reader_bits))))
            )
    scans = (
        read_ct(case.input_path).to_canonical_orientation()
        for case in read_cases(config.scans_table_path, config.split)
    )
    thin_scans = list(
        islice((scan for scan in scans if get_slice_thickness_mm(scan) <= _MAX_SOURCE_THICKNESS_MM), _MAX_SCAN_COUNT)
    )
    if not (nodules and thin_scans):
        raise InputError(f"Both tables need a case with slices of at most {_MAX_SOURCE_THICKNESS_MM} mm in this split.")
    backgrounds = cycle([(scan, *_list_aerated_sites(scan)) for scan in thin_scans])
    for index, (case, crop, mask) in enumerate(nodules):
        config.progress(index / len(nodules), f"Nodule {index + 1} of {len(nodules)}")
        scan, sites_lps_mm, depths_mm = next(backgrounds)
        clearances_mm = depths_mm - compute_equivalent_diameter_mm(mask) / 2
        is_eligible = (clearances_mm > 1.5) & (clearances_mm < (math.inf if index % 3 else 4.5))
        yield case, crop, mask, scan, as_point(rng.choice(sites_lps_mm[is_eligible]))


def _list_aerated_sites(scan: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Return points in aerated lung, and their distances in mm from the lung's surface."""
    lungs = segment_lungs(scan)
    kji = np.argwhere(lungs.voxels_kji & (resample_volume(scan, lungs.grid).voxels_kji < -700))
    depth_mm = ndimage.distance_transform_edt(lungs.voxels_kji, lungs.grid.spacing_kji_mm)
    return lungs.grid.map_kji_to_lps(kji), depth_mm[*kji.T]


def _insert_into_region(scan: Volume, site_lps_mm: Point, crop: Volume, mask: Mask, magnification: float) -> _Source:
    width_mm = _CONTEXT_MM + compute_equivalent_diameter_mm(mask)
    region = scan.crop_to_box(
        scan.grid.get_covering_box(scan.grid.create_patch_grid(site_lps_mm, (1, 1, 1), [width_mm] * 3))
    )
    region = region.replace_voxels(region.voxels_kji.astype(np.float32))
    matrix = crop.ijk_to_lps @ np.diag([*[magnification] * 3, 1])
    inserted_mask = insert_nodule(region, Volume(crop.voxels_kji, matrix), Mask(mask.voxels_kji, matrix), site_lps_mm)
    return _Source(region, inserted_mask)


def _measure_acquisition(
    source: _Source, thickness_mm: float, phase: float, repeat: int, rng: np.random.Generator, models: ModelStore
) -> ChestResult | None:
    """Analyse `source` in slices of `thickness_mm`, or return None. `repeat` 1 is shifted and sharper."""
    spacing_mm = source.ct.grid.spacing_kji_mm
    steps = np.array([thickness_mm / spacing_mm[0], 1, 1])
    first_kji = steps * (phase + repeat / 2, (repeat - 0.5) / 2, (repeat - 0.5) / 2)
    grid = source.ct.grid.create_subgrid(first_kji, source.ct.grid.shape_kji // steps - 1, steps)
    hu = resample_volume(source.ct, grid).voxels_kji + rng.normal(0, _NOISE_HU, grid.shape_kji)
    hu += (
        repeat * _SHARPENING_AMOUNT * (hu - ndimage.gaussian_filter(hu, _SHARPENING_SIGMA_MM / spacing_mm * (0, 1, 1)))
    )
    centre_lps_mm = np.array(compute_centre_lps_mm(source.mask))
    voxel_lps_mm = source.mask.grid.map_kji_to_lps(rng.choice(np.argwhere(source.mask.voxels_kji)))
    seed_point = as_point(centre_lps_mm + 0.6 * (voxel_lps_mm - centre_lps_mm))
    try:
        return analyse_seed_points(Volume(hu.astype(np.float32), grid.ijk_to_lps), [seed_point], models=models)
    except InputError:
        return None


def _get_status(current: ChestResult, prior: ChestResult) -> str:
    extent = ScanExtent.from_grid(current.masks[0].grid)
    identity = Alignment(extent, extent, replace(extent, shape_kji=(1, 1, 1)), bytes(12), 1.0)
    review = replace(_REVIEW, comparison=FollowUpSettings(corrections=(MatchCorrection(1, 1),)))
    follow_up = compute_chest_follow_up(current, review, Prior(prior, identity, _REVIEW))
    return follow_up.changes[0].status if follow_up else ""


def _compare_pair(first: ChestResult, second: ChestResult) -> ResultRow:
    (first_nodule,), (second_nodule,) = first.nodules, second.nodules
    statuses = _get_status(first, second), _get_status(second, first)
    return {
        "density": first_nodule.density,
        "volume_mm3": first_nodule.volume_mm3,
        "log_volume_ratio": math.log(second_nodule.volume_mm3 / first_nodule.volume_mm3),
        "diameter_difference_mm": second_nodule.mean_axis_mm - first_nodule.mean_axis_mm,
        "density_differs": int(first_nodule.density is not second_nodule.density),
        "false_calls": sum(status in (VolumeTrend.GROWING, VolumeTrend.SMALLER) for status in statuses),
        "indeterminate": statuses.count(VolumeTrend.INDETERMINATE),
    }


def _summarise_pairs(rows: list[ResultRow]) -> Iterator[ResultRow]:
    columns = ("diameter_mm", "log_volume_ratio", "diameter_difference_mm", "false_calls", "indeterminate")
    for slices in dict.fromkeys(row["slices"] for row in rows):
        values = np.array(
            [[row.get(column, math.nan) for column in columns] for row in rows if row["slices"] == slices], float
        )
        for name, (low_mm, high_mm) in _DIAMETER_RANGES_MM.items():
            group = values[(values[:, 0] >= low_mm) & (values[:, 0] < high_mm)]
            _, log_ratios, differences_mm, false_calls, indeterminate = np.abs(group[~np.isnan(group[:, 1])]).T
            if len(log_ratios):
                yield {
                    "Slices": slices,
                    "Nodules": name,
                    "Pairs": len(log_ratios),
                    "Rejected": len(group) - len(log_ratios),
                    "Volume, 95th percentile (%)": round(100 * math.expm1(np.percentile(log_ratios, 95))),
                    "Mean diameter, 95th percentile (mm)": round(float(np.percentile(differences_mm, 95)), 1),
                    "False calls (%)": round(50 * float(false_calls.mean()), 1),
                    "Within error (%)": round(50 * float(indeterminate.mean()), 1),
                }
