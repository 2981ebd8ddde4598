"""Prints how often a lesion is found at a registered position: `python -m Utilities.benchmarks.recovery_accuracy DATA`.

Each reference lesion is sought where it is, and at random positions of the organ without a reference lesion.
"""

import sys
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from lesioncad.follow_up.history import Site
from lesioncad.follow_up.matching import match_lesions
from lesioncad.follow_up.recovery import recover_lesion
from lesioncad.follow_up.registration import compute_alignment
from lesioncad.images.grid import FloatArray, Point, as_point
from lesioncad.images.resampling import resample_volume
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.io.ct import read_ct
from lesioncad.liver.linking import RECOVERY_WINDOW_HU as LIVER_WINDOW_HU
from lesioncad.liver.segmentation.seeded import segment_tumour_from_seed
from lesioncad.lung.analysis import segment_nodule
from lesioncad.lung.linking import RECOVERY_WINDOW_HU as LUNG_WINDOW_HU
from Testing.helpers.follow_up_scans import read_reference_liver_findings, sample_lung_points_lps_mm

LIVER_CASE_IDS = ("lits006", "lits010", "lits009")
EMPTY_POSITIONS_PER_LESION = 10
REGISTRATION_ERROR_MM = 3
_rng = np.random.default_rng(0)


def sample_empty_positions(points_lps_mm: FloatArray, lesion_centres_lps_mm: list[Point]) -> list[Point]:
    distances_mm = np.linalg.norm(points_lps_mm[:, None] - np.array(lesion_centres_lps_mm), axis=2).min(axis=1)
    return [as_point(point) for point in _rng.choice(points_lps_mm[distances_mm > 30], EMPTY_POSITIONS_PER_LESION)]


def count_nodule_recoveries(data_directory: Path) -> Counter[tuple[str, bool]]:
    """The other scan is the same one, resampled to 2.5 mm slices."""
    counts: Counter[tuple[str, bool]] = Counter()
    findings = read_csv_table(data_directory / "chest" / "findings.csv")
    for case in read_csv_table(data_directory / "chest" / "cases.csv"):
        sites = [
            Site(1, as_point([*map(float, row["centre"].split())]), np.pi / 6 * float(row["diameter_mm"]) ** 3)
            for row in findings
            if row["id"] == case["id"]
        ]
        if case["split"] != "train":
            continue
        ct = read_ct(data_directory / "chest" / case["input"]).to_canonical_orientation()
        other_ct = resample_volume(ct, ct.grid.create_respaced_grid((2.5, 0.8, 0.8)))
        lung_points = sample_lung_points_lps_mm(resample_volume(ct, ct.grid.create_respaced_grid((4, 4, 4))), 1)
        for site in sites:
            direction = _rng.normal(size=3)
            point = as_point(site.centre_lps_mm + REGISTRATION_ERROR_MM * direction / np.linalg.norm(direction))
            empty_points = sample_empty_positions(lung_points, [each.centre_lps_mm for each in sites])
            for kind, position in [("present", point), *(("absent", each) for each in empty_points)]:
                mask = recover_lesion(
                    site, ct, other_ct, position, partial(segment_nodule, other_ct), [], LUNG_WINDOW_HU
                )
                counts[kind, mask is not None] += 1
    return counts


def count_tumour_recoveries(data_directory: Path) -> Counter[tuple[str, bool]]:
    """The other scan is the patient's next one."""
    counts: Counter[tuple[str, bool]] = Counter()
    visits = [(case_id, read_reference_liver_findings(data_directory, case_id)) for case_id in LIVER_CASE_IDS]
    for (_, (prior_ct, prior)), (case_id, (ct, current)) in pairwise(visits):
        reference = read_ct(data_directory / "liver" / "ct" / f"{case_id}-truth.nii.gz")
        liver_mask, alignment = reference.replace_voxels(reference.voxels_kji > 0), compute_alignment(prior_ct, ct)
        liver_points = reference.grid.map_kji_to_lps(np.argwhere(reference.voxels_kji == 1)[::97])
        segment_at_point = partial(segment_tumour_from_seed, ct, liver_mask)
        matched_labels = {
            match.prior_label for match in match_lesions(current.lesions, prior.lesions, alignment) if match.label
        }
        for lesion in (each for each in prior.lesions if each.label in matched_labels):
            point = as_point(alignment.map_to_current(lesion.centre_lps_mm)[0])
            empty_points = sample_empty_positions(liver_points, [each.centre_lps_mm for each in current.lesions])
            for kind, position in [("present", point), *(("absent", each) for each in empty_points)]:
                mask = recover_lesion(lesion, prior_ct, ct, position, segment_at_point, [], LIVER_WINDOW_HU)
                counts[kind, mask is not None] += 1
    return counts


if __name__ == "__main__":
    for organ, count_recoveries in (("Lung", count_nodule_recoveries), ("Liver", count_tumour_recoveries)):
        totals = count_recoveries(Path(sys.argv[1]))
        for name in ("present", "absent"):
            print(f"{organ}, {name}: found {totals[name, True]} of {totals[name, True] + totals[name, False]}")
