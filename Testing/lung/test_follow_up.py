"""A deformed real chest CT with stable, growing, new, gone and uncovered nodules."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from scipy import ndimage

from lesioncad.follow_up.registration import register_scans
from lesioncad.guidelines.lung_rads import LungRadsCategory
from lesioncad.images.resampling import resample_volume
from lesioncad.images.study import Study
from lesioncad.io.ct import read_ct
from lesioncad.lung.advice.exam import compute_chest_advice
from lesioncad.lung.analysis import characterise_nodule
from lesioncad.lung.findings import ChestFindings, ScanNotes
from lesioncad.lung.review import ChestReview, NoduleReview, Setting
from Testing.helpers.findings import make_prior
from Testing.helpers.follow_up_scans import SimulatedFollowUp, sample_lung_points_lps_mm
from Testing.helpers.geometry import create_ellipsoid_mask


def insert_nodules(ct, spheres, study_date):
    """Return the scan with solid spheres inserted, and their findings."""
    ct = replace(ct, voxels_kji=ct.voxels_kji.copy(), study=Study(study_date=study_date))
    masks = []
    for centre, diameter_mm in spheres:
        fine = create_ellipsoid_mask(ct.grid.create_patch_grid(centre, (60, 60, 60), 0.3), centre, diameter_mm)
        site = ct.crop_to_box(ct.grid.get_covering_box(fine.grid))
        filled = resample_volume(fine, site.grid, fill_value=0).voxels_kji
        site.voxels_kji[:] += filled * (30 - site.voxels_kji)
        masks.append(site.replace_voxels(filled > 0.5))
    nodules = tuple(characterise_nodule(ct, mask, label) for label, mask in enumerate(masks, 1))
    return ct, ChestFindings(nodules, ct.study, ScanNotes(2.5))


def find_insertion_sites(ct, height_fractions):
    """Yield lung positions far from vessels and pleura at `height_fractions` of the lungs, on alternate sides."""
    points = sample_lung_points_lps_mm(ct, stride=11)
    local_max_hu = ndimage.maximum_filter(ct.voxels_kji, (7, 11, 11))[
        tuple(ct.grid.map_lps_to_kji(points).round().astype(int).T)
    ]
    for index, height in enumerate(height_fractions):
        is_near = np.abs(points[:, 2] - np.quantile(points[:, 2], height)) < 6
        is_near &= (points[:, 0] > np.median(points[:, 0])) == index % 2
        yield points[is_near][local_max_hu[is_near].argmin()]


def test_every_nodule_of_a_deformed_chest_gets_its_true_course_and_category(real_data):
    native = read_ct(real_data / "chest" / "LIDC-IDRI-0001")
    first = resample_volume(
        native.to_canonical_orientation(), native.to_canonical_orientation().grid.create_respaced_grid((2.5, 1.4, 1.4))
    )
    visit = SimulatedFollowUp(first, seed=1, respiratory_motion_mm=25)
    stable, growing, gone, new, uncovered = find_insertion_sites(first, (0.85, 0.7, 0.55, 0.5, 0.06))
    prior_ct, prior = insert_nodules(first, [(stable, 12), (growing, 9), (gone, 8), (uncovered, 8)], date(2024, 1, 1))
    ct, result = insert_nodules(
        visit.simulate_scan((2.5, 1.6, 1.6), height_fractions=(0.4, 1)),
        [(visit.map_to_follow_up(site), diameter_mm) for site, diameter_mm in ((new, 7), (growing, 13), (stable, 12))],
        date(2024, 4, 10),
    )
    review = ChestReview(
        Setting.SCREENING, nodules={3: NoduleReview(prior_category=LungRadsCategory.C4A)}, confirmed=True
    )
    advice = compute_chest_advice(result, review, make_prior(prior, register_scans(prior_ct, ct)))
    assert [(change.match.prior_label, change.status) for change in advice.follow_up.changes] == [
        (None, "new"),
        (2, "growing"),
        (1, "stable"),
        (3, "gone"),
        (4, "outside the other scan"),
    ]
    assert [nodule.lung_rads.code for nodule in advice.nodules] == ["4A", "4B", "3"]
    assert advice.get_nodule_advice(2).change.volume.doubling_days == pytest.approx(
        100 / (3 * np.log2(13 / 9)), rel=0.2
    )
