"""Measurements and resection on a spherical liver, against analytical values."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from lesioncad.errors import InputError
from lesioncad.guidelines.liver_volume import Parenchyma
from lesioncad.images.volume import create_label_map, crop_to_bounding_box
from lesioncad.liver.analysis import measure_liver
from lesioncad.liver.capsule import LiverCapsule, extract_surface
from lesioncad.liver.resection import ResectionPlanner
from lesioncad.liver.review import Cut, LesionReview, LiverReview
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid, reorient_volume

LIVER_ML, DEEP_ML, OUTER_ML = (math.pi / 6 * size_cm**3 for size_cm in (12, 3, 2))


def create_case(grid):
    """Return the CT and masks of a 120 mm liver with a 30 mm lesion at 25 mm depth and a 20 mm lesion at 5 mm."""
    liver, deep, outer = (create_ellipsoid_mask(grid, (x, 0, 0), mm) for x, mm in ((0, 120), (-20, 30), (45, 20)))
    hu = np.random.default_rng(0).normal(-100, 10, grid.shape_kji) + 200 * liver.voxels_kji - 60 * deep.voxels_kji
    return (
        liver.replace_voxels(hu.astype(np.float32)),
        liver,
        {2: crop_to_bounding_box(deep), 3: crop_to_bounding_box(outer)},
    )


@pytest.fixture(scope="module")
def case():
    return create_case(create_scan_grid((56, 112, 112), (2.5, 1.25, 1.25)))


@pytest.fixture(scope="module")
def result(case):
    return measure_liver(*case)


def list_measurements(result):
    liver = result.findings.liver
    lesion_values = [(x.volume_mm3, x.long_axis_mm, x.mean_hu, x.capsule_distance_mm) for x in result.findings.lesions]
    return [liver.volume_ml, liver.mean_hu, *np.ravel(lesion_values)]


def measure_cropped_case(case, box):
    """Measure the case in a scan that is cropped to `box`."""
    ct, liver, lesions = case
    labels = create_label_map(ct.grid, [(1, liver), *lesions.items()]).crop_to_box(box)
    masks = {label: labels.replace_voxels(labels.voxels_kji == label) for label in lesions}
    return measure_liver(ct.crop_to_box(box), labels.replace_voxels(labels.voxels_kji > 0), masks)


def test_spheres_match_analytical_values(result):
    liver, (deep, outer) = result.findings.liver, result.findings.lesions
    assert (liver.volume_ml, deep.volume_mm3 / 1000) == pytest.approx((LIVER_ML, DEEP_ML), rel=0.02)
    assert (liver.mean_hu, deep.mean_hu) == pytest.approx((100, 40), abs=0.5)
    assert (deep.long_axis_mm, deep.greatest_diameter_mm) == pytest.approx((30, 30), abs=0.7)
    assert (deep.capsule_distance_mm, outer.capsule_distance_mm) == pytest.approx((25, 5), abs=1.25)
    assert not liver.partial
    assert not deep.possibly_truncated


def test_voxel_order_changes_nothing(case, result):
    ct, liver, lesions = case
    reoriented = [reorient_volume(item, (2, 0, 1), (0, 2)) for item in (ct, liver, *lesions.values())]
    assert list_measurements(
        measure_liver(*reoriented[:2], dict(zip(lesions, reoriented[2:], strict=True)))
    ) == pytest.approx(list_measurements(result))


def test_gantry_tilt_changes_little(result):
    tilted = measure_liver(*create_case(create_scan_grid((72, 120, 112), (2.5, 1.25, 1.25), tilt_degrees=20)))
    assert list_measurements(tilted) == pytest.approx(list_measurements(result), rel=0.05, abs=1)


def test_the_liver_may_be_given_without_its_lesions(case, result):
    ct, liver, lesions = case
    labels = create_label_map(ct.grid, [(1, liver), *lesions.items()])
    assert list_measurements(
        measure_liver(ct, labels.replace_voxels(labels.voxels_kji == 1), lesions)
    ) == list_measurements(result)


def test_edited_lesions_may_overlap_bulge_or_be_empty(case):
    ct, liver, lesions = case
    bulge, empty_mask = (
        create_ellipsoid_mask(ct.grid, (55, 0, 0), 20),
        liver.replace_voxels(np.zeros(ct.grid.shape_kji, bool)),
    )
    result = measure_liver(ct, liver, {2: lesions[2], 3: lesions[3], 5: empty_mask, 7: bulge, 9: lesions[2]})
    assert [lesion.label for lesion in result.findings.lesions] == [3, 7, 9]
    assert result.findings.lesions[1].capsule_distance_mm == 0
    counts = (
        np.bincount(create_label_map(ct.grid, result.get_labelled_masks()).voxels_kji.ravel())
        * ct.grid.voxel_volume_mm3
    )
    assert [lesion.volume_mm3 for lesion in result.findings.lesions] == pytest.approx(counts[[3, 7, 9]])
    assert result.findings.liver.volume_ml == pytest.approx(counts[1:].sum() / 1000)


def test_a_tall_lesion_is_longer_than_its_axial_axis(case):
    (tall,) = measure_liver(
        *case[:2], {2: create_ellipsoid_mask(case[0].grid, (0, 0, 0), (30, 30, 60))}
    ).findings.lesions
    assert (tall.long_axis_mm, tall.greatest_diameter_mm) == pytest.approx((30, 59), abs=1.5)


def test_the_distance_to_the_capsule_is_that_of_the_nearest_two_points(case):
    ct, rng = case[0], np.random.default_rng(0)
    liver = extract_surface(ct, case[1])
    for _ in range(6):
        lesion = extract_surface(
            ct, crop_to_bounding_box(create_ellipsoid_mask(ct.grid, rng.uniform(-15, 15, 3), rng.uniform(5, 60, 3)))
        )
        expected_mm = KDTree(liver.anatomical_faces_lps_mm).query(lesion.anatomical_faces_lps_mm)[0].min()
        assert LiverCapsule(liver).compute_distance_mm(lesion) == pytest.approx(expected_mm)


def test_an_empty_liver_is_rejected(case):
    with pytest.raises(InputError, match="empty"):
        measure_liver(case[0], case[1].replace_voxels(np.zeros(case[0].grid.shape_kji, bool)), {})


def test_a_clipped_scan_gives_no_attenuation(case):
    ct, liver, lesions = case
    findings = measure_liver(ct.replace_voxels(ct.voxels_kji.clip(-40, 160)), liver, lesions).findings
    assert findings.liver.mean_hu is None
    assert findings.lesions[0].mean_hu is None


def test_a_liver_cut_by_the_last_slice_has_no_volume_and_no_false_capsule(case):
    findings = measure_cropped_case(case, np.s_[:35, :, :]).findings
    deep, outer = findings.lesions
    assert findings.liver.partial
    assert findings.liver.volume_ml is None
    assert deep.capsule_distance_mm is None
    assert outer.capsule_distance_mm == pytest.approx(5, abs=1.25)
    assert not deep.possibly_truncated
    assert measure_cropped_case(case, np.s_[:30, :, :]).findings.lesions[0].possibly_truncated


def test_a_dome_that_grazes_the_last_slice_is_whole_and_a_side_that_is_cut_is_not(case):
    assert case[1].voxels_kji[4].any()
    assert not measure_cropped_case(case, np.s_[4:, :, :]).findings.liver.partial
    assert measure_cropped_case(case, np.s_[5:, :, :]).findings.liver.partial
    assert measure_cropped_case(case, np.s_[:, :, 15:]).findings.liver.partial


def test_a_liver_cut_by_a_round_field_of_view_is_partial():
    grid = create_scan_grid((40, 100, 100), (4, 2, 2))
    field, liver = (
        create_ellipsoid_mask(grid, (0, 0, 0), (200, 200, np.inf)).voxels_kji,
        create_ellipsoid_mask(grid, (-45, -45, 0), 100),
    )
    ct = liver.replace_voxels(np.where(field, np.where(liver.voxels_kji, 100, -100), -1024))
    assert measure_liver(ct, liver.replace_voxels(liver.voxels_kji & field), {}).findings.liver.partial


def create_resection_review(x_mm, **fields):
    """Return a review whose resection plane at `x_mm` keeps the patient's left."""
    return LiverReview(cut=Cut((x_mm, 0, 0), (1, 0, 0)), **fields)


def test_a_cut_gives_the_remnant_its_percentages_and_the_margin(result):
    remnant = ResectionPlanner(result).compute_remnant(create_resection_review(5, height_cm=170, weight_kg=70))
    expected_ml = math.pi * 5.5**2 * (3 * 6 - 5.5) / 3 - OUTER_ML
    assert remnant.volume_ml == pytest.approx(expected_ml, rel=0.005)
    assert remnant.percent_of_functional == pytest.approx(100 * expected_ml / (LIVER_ML - DEEP_ML - OUTER_ML), abs=0.2)
    assert remnant.percent_of_vauthey == pytest.approx(100 * expected_ml / 1510, abs=0.2)
    assert remnant.smallest_margin_mm == pytest.approx(10, abs=0.7)
    assert remnant.side == "left"
    assert remnant.removed == (2,)
    assert remnant.cut == ()
    assert remnant.left_behind == (3,)


def test_any_plane_cuts_a_true_cap_and_the_two_sides_add_up(case):
    resection, rng = ResectionPlanner(measure_liver(*case[:2], {})), np.random.default_rng(0)
    for normal in [*np.eye(3), *rng.normal(size=(20, 3))]:
        depth_cm = rng.uniform(1, 11)
        cut = Cut(tuple(normal / np.linalg.norm(normal) * (60 - 10 * depth_cm)), tuple(normal))
        kept, other = (resection.compute_remnant(LiverReview(cut=item)) for item in (cut, cut.flip_normal()))
        assert kept.volume_ml == pytest.approx(math.pi * depth_cm**2 * (18 - depth_cm) / 3, abs=0.01 * LIVER_ML)
        assert kept.percent_of_functional + other.percent_of_functional == pytest.approx(100)


def test_a_tumour_that_is_cut_has_no_margin_unless_it_is_benign(result):
    resection = ResectionPlanner(result)
    through = resection.compute_remnant(create_resection_review(45))
    assert through.cut == (3,)
    assert through.smallest_margin_mm == 0
    cyst = resection.compute_remnant(create_resection_review(45, lesions={3: LesionReview(benign=True)}))
    assert cyst.cut == ()
    assert cyst.volume_ml == through.volume_ml
    assert cyst.smallest_margin_mm == pytest.approx(50, abs=0.7)
    assert resection.compute_remnant(create_resection_review(-50)).smallest_margin_mm is None


def test_the_smaller_percentage_is_held_against_the_limit_for_the_parenchyma(result):
    review = create_resection_review(5, height_cm=170, weight_kg=70)
    rules = [
        ResectionPlanner(result).compute_remnant(replace(review, parenchyma=item)).rule for item in (None, *Parenchyma)
    ]
    assert rules[0] is None
    assert "Vauthey's standard volume reaches" in rules[1]
    assert "is below the lowest published limit, 30%" in rules[2]


def test_a_partial_liver_gives_margins_but_no_remnant_volume(case):
    remnant = ResectionPlanner(measure_cropped_case(case, np.s_[:35, :, :])).compute_remnant(
        create_resection_review(5, height_cm=170, weight_kg=70)
    )
    assert remnant.volume_ml is None
    assert remnant.percent_of_functional is None
    assert remnant.percent_of_vauthey is None
    assert remnant.smallest_margin_mm == pytest.approx(10, abs=0.7)
