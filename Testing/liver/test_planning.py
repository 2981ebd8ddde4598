"""Plans on a spherical liver whose segments are its octants, so that geometry gives the expected values."""

import math
from dataclasses import replace

import numpy as np
import pytest

from lesioncad.errors import InputError
from lesioncad.guidelines.brisbane import Operation, name_resection
from lesioncad.images.volume import crop_to_bounding_box
from lesioncad.liver.advice import compute_liver_advice
from lesioncad.liver.analysis import measure_liver
from lesioncad.liver.anatomy.boundaries import move_boundary, place_landmarks
from lesioncad.liver.anatomy.couinaud import fit_segments_to_liver
from lesioncad.liver.anatomy.labels import Boundary, PlanRegion
from lesioncad.liver.anatomy.measurement import measure_anatomy
from lesioncad.liver.anatomy.veins import connect_vein_trees
from lesioncad.liver.findings import LiverAnatomy
from lesioncad.liver.resection import ResectionPlanner
from lesioncad.liver.review import Cut, LiverReview, Plan, Wedge, validate_liver_review
from lesioncad.report.liver.impression import format_liver_impression
from Testing.helpers.geometry import create_ellipsoid_mask, create_scan_grid

GRID = create_scan_grid((70, 70, 70), (2, 2, 2))
LEFT, POSTERIOR, SUPERIOR = np.moveaxis(GRID.map_kji_to_lps(np.moveaxis(np.indices(GRID.shape_kji), 0, -1)), -1, 0)
LIVER = create_ellipsoid_mask(GRID, (0, 0, 0), 120)
LIVER_ML, LESION_ML = math.pi / 6 * 12**3, math.pi / 6 * 2**3
OCTANT_SEGMENTS = np.array([5, 8, 6, 7, 3, 4, 1, 2], np.uint8)[4 * (LEFT > 0) + 2 * (POSTERIOR > 0) + (SUPERIOR > 0)]
SEGMENTS = LIVER.replace_voxels(OCTANT_SEGMENTS * LIVER.voxels_kji)


@pytest.fixture(scope="module")
def result():
    """A 20 mm lesion in segment 8, 4 mm from the main boundary, and a portal vein from the patient's right to left."""
    lesion = crop_to_bounding_box(create_ellipsoid_mask(GRID, (-14, -26, 26), 20))
    ct = LIVER.replace_voxels(np.random.default_rng(0).normal(-100, 10, GRID.shape_kji) + 200 * LIVER.voxels_kji)
    portal_vein = (np.hypot(POSTERIOR, SUPERIOR) < np.where(LEFT < -60, 9, 4)) & (LEFT < 55)
    anatomy = LiverAnatomy(SEGMENTS, LIVER.replace_voxels(portal_vein.astype(np.uint8)))
    return measure_anatomy(measure_liver(ct, LIVER, {2: lesion}), anatomy)


@pytest.fixture(scope="module")
def planner(result):
    return ResectionPlanner(result)


def format_impression(result, planner, review):
    advice = compute_liver_advice(result.findings, review)
    return format_liver_impression(result.findings, review, advice, planner.compute_remnant(review))


def test_anatomy_gives_segment_volumes_and_lesion_location(result):
    (lesion,) = result.findings.lesions
    assert result.findings.liver.segment_volumes_ml == pytest.approx([LIVER_ML / 8] * 8, rel=0.01)
    assert lesion.segments == (8,)
    assert lesion.portal_vein_distance_mm == pytest.approx(math.hypot(26, 26) - 14, abs=2)
    assert lesion.hepatic_vein_distance_mm is None


def test_right_hepatectomy_gives_remnant_and_narrow_margin(result, planner):
    review = LiverReview(plan=Plan((Operation.RIGHT_HEPATECTOMY,)), weight_kg=70)
    remnant = planner.compute_remnant(review)
    assert remnant.volume_ml == pytest.approx(LIVER_ML / 2, rel=0.01)
    assert remnant.percent_of_body_weight == pytest.approx(LIVER_ML / 2 / 700, rel=0.01)
    assert remnant.margins_mm == {2: pytest.approx(4, abs=0.5)}
    assert (remnant.without_inflow_ml, remnant.without_outflow_ml) == (0, None)
    impression = format_impression(result, planner, review)
    assert "right hepatectomy (segments 5, 6, 7, 8; 1 stays)" in impression
    assert "Margin under 5 mm: Lesion 2" in impression
    assert "boundaries have not been checked" in impression
    assert "not been checked" not in format_impression(result, planner, replace(review, segments_confirmed=True))


def test_specimen_is_the_union_of_segments_and_planes(planner):
    plan = Plan(segments=(2, 3), planes=(Cut((0, 0, 0), (0, 0, 1)),))  # Segment 3 lies below the plane.
    remnant = planner.compute_remnant(LiverReview(plan=plan))
    assert remnant.volume_ml == pytest.approx(3 * LIVER_ML / 8 - LESION_ML, rel=0.01)
    assert (remnant.side, remnant.left_behind) == (None, (2,))
    labels = planner.create_label_map(plan).voxels_kji
    assert np.mean(labels[labels > 0] == PlanRegion.SPECIMEN) == pytest.approx(5 / 8, abs=0.01)


@pytest.mark.parametrize("margin_mm", [3, 10])
def test_wedge_has_its_margin_and_reaches_the_capsule(planner, margin_mm):
    plan = Plan(wedges=(Wedge(2, margin_mm),))
    remnant, labels = planner.compute_remnant(LiverReview(plan=plan)), planner.create_label_map(plan)
    assert remnant.smallest_margin_mm == pytest.approx(margin_mm, abs=0.5)
    assert remnant.percent_of_functional > 90
    capsule_lps_mm = 58 * np.array([-14, -26, 26]) / math.hypot(14, 26, 26)
    assert labels.voxels_kji[*labels.grid.map_lps_to_kji(capsule_lps_mm).round().astype(int)] == PlanRegion.SPECIMEN


def test_remnant_beyond_a_divided_vein_loses_its_inflow(result, planner):
    away_from_trunk, towards_trunk = (LiverReview(cut=Cut((0, 0, 0), (sign, 0, 0))) for sign in (1, -1))
    remnant = planner.compute_remnant(away_from_trunk)
    assert remnant.without_inflow_ml == pytest.approx(remnant.volume_ml)
    assert "may lose its portal inflow" in format_impression(result, planner, away_from_trunk)
    assert planner.compute_remnant(towards_trunk).without_inflow_ml == pytest.approx(0, abs=5)


def test_plan_with_segments_is_rejected_without_them(result):
    with pytest.raises(InputError, match="removes Couinaud segments"):
        ResectionPlanner(measure_anatomy(result, LiverAnatomy())).compute_remnant(LiverReview(plan=Plan(segments=(4,))))


@pytest.mark.parametrize(
    ("plan", "expected_error"),
    [
        (Plan(segments=(9,)), "segment 9"),
        (Plan(wedges=(Wedge(2, math.nan),)), "margin_mm is nan"),
        (Plan(planes=(Cut((0, 0, 0), (0, 0, 0)),)), "normal is 0 0 0"),
    ],
)
def test_invalid_plan_is_rejected(plan, expected_error):
    with pytest.raises(InputError, match=expected_error):
        validate_liver_review(LiverReview(plan=plan))


@pytest.mark.parametrize(
    ("segments", "expected_name"),
    [
        ({1, 2, 3, 4}, "left hepatectomy (segments 2, 3, 4 and 1)"),
        ({2, 3}, "left lateral sectionectomy (segments 2, 3)"),
        ({1}, "segmentectomy 1"),
        ({7, 8}, "bisegmentectomy 7, 8"),
        ({2, 6}, "resection of segments 2, 6"),
    ],
)
def test_resection_has_its_brisbane_name(segments, expected_name):
    assert name_resection(segments) == expected_name


def test_boundary_moves_through_a_dragged_landmark_and_keeps_the_other():
    kept_lps_mm, dragged_lps_mm = np.array(place_landmarks(SEGMENTS)[Boundary.MAIN])
    assert (kept_lps_mm[0], dragged_lps_mm[0]) == pytest.approx((0, 0), abs=2)
    dragged_lps_mm[0] = 12
    moved = move_boundary(SEGMENTS, Boundary.MAIN, [tuple(kept_lps_mm), tuple(dragged_lps_mm)]).voxels_kji
    for point_lps_mm in (kept_lps_mm, dragged_lps_mm):
        right, left = (
            moved[*GRID.map_lps_to_kji(point_lps_mm + np.array([x, 0, 0])).round().astype(int)] for x in (-4, 4)
        )
        assert right >= 5 > left
    assert np.array_equal(moved > 0, LIVER.voxels_kji)
    assert np.array_equal(moved == 1, SEGMENTS.voxels_kji == 1)
    with pytest.raises(InputError, match="Move it closer"):
        move_boundary(SEGMENTS, Boundary.MAIN, [(500, 0, 0)])


def test_segments_follow_an_edited_liver():
    edited = create_ellipsoid_mask(GRID, (6, 0, 0), 120)
    fitted = fit_segments_to_liver(SEGMENTS, edited).voxels_kji
    assert np.array_equal(fitted > 0, edited.voxels_kji)
    assert np.mean(fitted[edited.voxels_kji] == OCTANT_SEGMENTS[edited.voxels_kji]) > 0.99


def test_vein_trees_bridge_gaps_relabel_branches_and_drop_islands():
    portal, hepatic = np.zeros((2, 9, 40, 80), np.float32)
    portal[3:6, 3:6, :40] = portal[3:6, 3:6, 46:60] = portal[3:6, 18:21, 72:] = 1
    hepatic[3:6, 35:38, :40] = hepatic[3:6, 6:12, 10:13] = 1
    trees = connect_vein_trees(portal, hepatic, np.ones(3))
    assert (trees[:, 3:6, :60] == 1).any(axis=(0, 1)).all()
    assert (trees[4, 10, 11], trees[4, 36, 20], trees[4, 19, 75]) == (1, 2, 0)
