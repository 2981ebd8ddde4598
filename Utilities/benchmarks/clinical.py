"""Times the steps after segmentation: liver measurement, resection planning, registration and advice."""

from itertools import count
from pathlib import Path

import numpy as np

from lesioncad.follow_up.changes import Prior
from lesioncad.follow_up.registration import register_scans
from lesioncad.images.masks import iterate_connected_components
from lesioncad.images.volume import Mask, Volume, crop_to_bounding_box
from lesioncad.io.ct import read_ct
from lesioncad.liver.analysis import measure_liver
from lesioncad.liver.resection import ResectionPlanner
from lesioncad.liver.review import Cut, LiverReview
from lesioncad.lung.advice.exam import compute_chest_advice
from lesioncad.lung.review import ChestReview, Setting
from Testing.helpers.findings import make_alignment, make_chest_findings, make_nodule
from Testing.helpers.follow_up_scans import SimulatedFollowUp
from Testing.helpers.geometry import create_ellipsoid_mask
from Utilities.benchmarks.timing import Timing, measure_median_seconds

type LiverCase = tuple[Volume, Mask, dict[int, Mask]]


def _create_large_case(ct: Volume, truth: Volume) -> LiverCase:
    """Return the case with eight times as many slices, and 200 lesions of 5 to 25 mm."""
    ct, truth = (
        Volume(volume.voxels_kji.repeat(8, axis=0), volume.ijk_to_lps * (1, 1, 1 / 8, 1)) for volume in (ct, truth)
    )
    liver, rng = crop_to_bounding_box(truth.replace_voxels(truth.voxels_kji > 0)), np.random.default_rng(0)
    centres = liver.grid.map_kji_to_lps(rng.choice(np.argwhere(liver.voxels_kji[::8, ::4, ::4]), 200) * (8, 4, 4))
    lesion_grids = [
        ct.grid.crop_to_box(ct.grid.get_covering_box(ct.grid.create_patch_grid(centre, (26, 26, 26), 1)))
        for centre in centres
    ]
    lesions = [
        create_ellipsoid_mask(grid, centre, rng.uniform(5, 25))
        for grid, centre in zip(lesion_grids, centres, strict=True)
    ]
    return ct, liver, dict(enumerate(lesions, 2))


def _time_liver_case(name: str, case: LiverCase, repeat_count: int) -> list[Timing]:
    result = measure_liver(*case)
    planner = ResectionPlanner(result)
    # Each call gets another plane, because the planner caches the last one.
    origin_lps_mm = result.findings.lesions[0].centre_lps_mm
    reviews = (LiverReview(cut=Cut(origin_lps_mm, (1, 0.3, 0.01 * index))) for index in count())
    return [
        Timing(
            f"Measure the liver, {name}",
            measure_median_seconds(lambda: measure_liver(*case), repeat_count, warm_up=False),
        ),
        Timing(
            f"Move the resection plane, {name}", measure_median_seconds(lambda: planner.compute_remnant(next(reviews)))
        ),
    ]


def run_benchmarks(data_directory: Path) -> list[Timing]:
    ct, truth = (read_ct(data_directory / "liver" / name) for name in ("ircad17", "ircad17-truth.nrrd"))
    tumours = dict(enumerate(iterate_connected_components(truth.replace_voxels(truth.voxels_kji == 2)), 2))
    baseline_ct = read_ct(data_directory / "chest" / "LIDC-IDRI-0002")
    follow_up_ct = SimulatedFollowUp(baseline_ct).simulate_scan((2.5, 1, 1))
    centres_lps_mm = np.random.default_rng(0).uniform(-140, 140, (200, 3))
    large_result = make_chest_findings(
        *(make_nodule(label, 7, tuple(centre)) for label, centre in enumerate(centres_lps_mm, 1))
    )
    return [
        *_time_liver_case(
            "119 slices, 2 lesions", (ct, crop_to_bounding_box(truth.replace_voxels(truth.voxels_kji > 0)), tumours), 5
        ),
        *_time_liver_case("952 slices, 200 lesions", _create_large_case(ct, truth), 1),
        Timing(
            "Register a prior chest CT, 261 slices",
            measure_median_seconds(lambda: register_scans(baseline_ct, follow_up_ct), 3, warm_up=False),
        ),
        Timing(
            "Match and advise on 200 nodules",
            measure_median_seconds(
                lambda: compute_chest_advice(
                    large_result, ChestReview(Setting.SCREENING), Prior(large_result, make_alignment(), ChestReview())
                )
            ),
        ),
    ]
