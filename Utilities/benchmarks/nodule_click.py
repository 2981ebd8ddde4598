"""Times the analysis of a nodule from a seed point, after warm-up, in whole scans of two sizes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from lesioncad.images.grid import Point, as_point
from lesioncad.images.volume import Volume
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.io.ct import read_ct
from lesioncad.lung.analysis import analyse_seed_points, characterise_nodule, segment_nodule
from lesioncad.lung.findings import Method, SpiculationClassifier
from lesioncad.phantoms.chest import PhantomNodule, create_chest_phantom
from Utilities.benchmarks.timing import Timing, measure_median_seconds

SCAN_ID, SMALL_NODULE_SCAN_ID = "LIDC-IDRI-0001", "LIDC-IDRI-0008"


def read_first_finding(data_directory: Path, scan_id: str) -> tuple[Point, float]:
    """Return the seed point and the diameter in mm of the scan's first reference finding."""
    row = next(row for row in read_csv_table(data_directory / "chest/findings.csv") if row["id"] == scan_id)
    return as_point([float(text) for text in row["point"].split()]), float(row["diameter_mm"])


def run_benchmarks(data_directory: Path) -> list[Timing]:
    point, diameter_mm = read_first_finding(data_directory, SCAN_ID)
    ct = read_ct(data_directory / "chest" / SCAN_ID)
    long_scan = Volume(np.tile(ct.voxels_kji, (8, 1, 1))[:1000], ct.ijk_to_lps)
    nodule = f"{diameter_mm:.0f} mm nodule"
    tasks: dict[str, Callable[[], object]] = {
        f"Click to segmentation and ratings, `{method}`, {nodule}, {len(ct.voxels_kji)} slices": partial(
            analyse_seed_points, ct, [point], method
        )
        for method in Method
    }
    tasks[f"The same, `auto`, {len(long_scan.voxels_kji)} slices"] = partial(analyse_seed_points, long_scan, [point])
    small_point, small_diameter_mm = read_first_finding(data_directory, SMALL_NODULE_SCAN_ID)
    tasks[f"The same, `auto`, {small_diameter_mm:.0f} mm nodule"] = partial(
        analyse_seed_points, read_ct(data_directory / "chest" / SMALL_NODULE_SCAN_ID), [small_point]
    )
    for classifier in SpiculationClassifier:
        tasks[f"Measure and rate the {nodule}, `{classifier}`"] = partial(
            characterise_nodule, ct, segment_nodule(ct, point), 1, classifier
        )
    mass = create_chest_phantom([PhantomNodule((-75, 10, 100), 100)], spacing_kji_mm=(1, 0.7, 0.7))
    tasks["Measure and rate a 100 mm mass"] = partial(characterise_nodule, mass.ct, mass.masks[0])
    return [Timing(task, measure_median_seconds(function, repeat_count=9)) for task, function in tasks.items()]
