"""Prints the registration and matching accuracy: `python -m Utilities.benchmarks.follow_up_accuracy DATA`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np

from lesioncad.follow_up.matching import Presence, match_lesions
from lesioncad.follow_up.registration import compute_alignment
from lesioncad.images.grid import FloatArray
from lesioncad.images.resampling import resample_volume
from lesioncad.images.volume import Volume
from lesioncad.io.csv_tables import read_csv_table
from lesioncad.io.ct import read_ct
from Testing.helpers.follow_up_scans import SimulatedFollowUp, read_reference_liver_findings, sample_lung_points_lps_mm

# Respiratory displacement in mm, rotation in degrees, and the range of the height that the second scan covers.
VISITS = ((20, 5, (0, 1)), (40, 10, (0, 1)), (-30, 8, (0.45, 1)), (30, 5, (0, 0.4)))


def compute_registration_errors_mm(ct: Volume, seed: int) -> Iterator[FloatArray]:
    for index, (displacement_mm, rotation_degrees, height_range) in enumerate(VISITS):
        visit = SimulatedFollowUp(ct, seed + index, displacement_mm, rotation_degrees)
        follow_up_ct = visit.simulate_scan((3, 2, 2), height_range)
        alignment, points = compute_alignment(ct, follow_up_ct), sample_lung_points_lps_mm(follow_up_ct)
        truth = visit.map_to_baseline(points)
        yield np.linalg.norm(alignment.map_to_prior(points) - truth, axis=1)[
            alignment.prior.compute_edge_distance_mm(truth) > 5
        ]


def print_chest_metrics(data_directory: Path) -> None:
    scans = []
    errors_mm: dict[str, list[FloatArray]] = {"train": [], "val": []}
    for seed, case in enumerate(read_csv_table(data_directory / "chest" / "cases.csv")):
        ct = read_ct(data_directory / "chest" / case["input"])
        scans.append(resample_volume(ct, ct.grid.create_respaced_grid((2, 1.5, 1.5))))
        errors_mm[case["split"]] += compute_registration_errors_mm(scans[-1], 10 * seed)
    for split, pair_errors_mm in errors_mm.items():
        percentiles_mm = np.percentile(np.concatenate(pair_errors_mm), [50, 95, 99, 100]).round(1)
        print(
            f"Deformed chests, {split}, {len(pair_errors_mm)} pairs: "
            f"median, 95%, 99% and largest error {percentiles_mm} mm"
        )
    print("Chests of different patients:", compute_similarities(combinations(scans, 2)))


def print_liver_metrics(data_directory: Path) -> None:
    case_ids_by_patient: dict[str, list[str]] = {}
    for case in read_csv_table(data_directory / "liver" / "cases.csv"):
        if case["input"].startswith("ct/"):
            case_ids_by_patient.setdefault(case["patient"], []).append(case["id"])
    for case_ids in case_ids_by_patient.values():
        for prior_name, name in combinations(case_ids, 2):
            (prior_ct, prior), (ct, current) = (
                read_reference_liver_findings(data_directory, case_id) for case_id in (prior_name, name)
            )
            alignment = compute_alignment(prior_ct, ct)
            matches = match_lesions(current.lesions, prior.lesions, alignment)
            distances_mm = [
                np.linalg.norm(alignment.map_to_prior(match.centre_lps_mm) - match.prior_centre_lps_mm).round(1).item()
                for match in matches
                if match.presence is Presence.BOTH and match.centre_lps_mm and match.prior_centre_lps_mm
            ]
            print(
                f"{prior_name} {name}: {alignment.similarity:.2f}; {len(matches)} lesions, matched at {distances_mm} mm"
            )
    first_scans = [
        read_reference_liver_findings(data_directory, case_ids[0])[0] for case_ids in case_ids_by_patient.values()
    ]
    print("Livers of different patients:", compute_similarities(pairwise(first_scans)))


def compute_similarities(pairs: Iterable[tuple[Volume, Volume]]) -> list[float]:
    return sorted(round(compute_alignment(*pair).similarity, 2) for pair in pairs)


if __name__ == "__main__":
    print_chest_metrics(Path(sys.argv[1]))
    print_liver_metrics(Path(sys.argv[1]))
