from dataclasses import replace

import pytest

from lesioncad.errors import InputError
from lesioncad.guidelines.tirads import (
    Composition,
    Echogenicity,
    Focus,
    Margin,
    Shape,
    TiradsAction,
    TiradsLevel,
    Worksheet,
)
from lesioncad.thyroid.advice import compute_thyroid_advice, list_prior_nodules
from lesioncad.thyroid.findings import Chord, ThyroidNodule
from lesioncad.thyroid.gland import Gland, SuspiciousNodes, VolumeFormula, compute_gland_volume
from lesioncad.thyroid.review import Guideline, NoduleReview, Plane, Pole, PriorNodule, Review, ThyroidLaterality

TR3 = Worksheet(Composition.SOLID, Echogenicity.ISOECHOIC, None, Margin.SMOOTH, ())
TR4 = replace(TR3, echogenicity=Echogenicity.HYPOECHOIC)
TR5 = replace(TR4, foci=(Focus.PUNCTATE,))
RIGHT, LEFT = ThyroidLaterality.RIGHT, ThyroidLaterality.LEFT


def compute_advice(*reviews, pixel_mm=None, **exam_fields):
    """Each review gets a view of 120 x 80 pixels."""
    axes = Chord((0, 0), (120, 0)), Chord((0, 0), (0, 80))
    views = [
        ThyroidNodule(label, 0, (0, 0, 120, 80), (60, 40), *axes, 120, 80, 7540, region_pixel_mm=pixel_mm)
        for label in range(1, len(reviews) + 1)
    ]
    return compute_thyroid_advice(views, Review(dict(enumerate(reviews, 1)), **exam_fields))


def make_review(worksheet=TR4, axes_mm=(12, 10, 8), **fields):
    return NoduleReview(worksheet=worksheet, axes_mm=axes_mm, **fields)


def test_nodules_are_numbered_consecutively_and_views_are_lettered():
    advice = compute_advice(NoduleReview(rejected=True), NoduleReview(), NoduleReview(), NoduleReview(same_nodule_as=2))
    assert advice.get_view_names() == {2: "Nodule 1a", 4: "Nodule 1b", 3: "Nodule 2"}


@pytest.mark.parametrize(
    ("worksheet", "confirmed", "expected"), [(TR4, False, True), (TR4, True, False), (Worksheet(), True, True)]
)
def test_exam_is_provisional_until_confirmed_and_complete(worksheet, confirmed, expected):
    assert compute_advice(make_review(worksheet), confirmed=confirmed).provisional is expected


def test_typed_sizes_give_shape_and_advice_without_calibration():
    (nodule,) = compute_advice(make_review(axes_mm=(11, 7, 9))).nodules
    assert nodule.size.text == "11 x 7 x 9 mm, 0.36 mL"
    assert nodule.worksheet.shape is Shape.TALLER_THAN_WIDE
    assert nodule.action is TiradsAction.BIOPSY


def test_typed_length_completes_transverse_view():
    (nodule,) = compute_advice(make_review(axes_mm=(14, None, None), plane=Plane.TRANSVERSE), pixel_mm=0.1).nodules
    assert nodule.size.axes_mm == pytest.approx((14, 12, 8))
    assert nodule.action is TiradsAction.FOLLOW_UP


def test_two_typed_sizes_do_not_rule_out_biopsy():
    (nodule,) = compute_advice(make_review(axes_mm=(None, 9, 7))).nodules
    assert nodule.size.text == "at least 9 mm"
    assert nodule.action is None


def test_typed_sizes_far_below_outline_get_note():
    (nodule,) = compute_advice(make_review(axes_mm=(2.4, 2.0, 1.6)), pixel_mm=0.2).nodules
    assert nodule.size.largest_mm == 2.4
    assert "the contour measures 24 mm" in nodule.notes[0]


@pytest.mark.parametrize("size_mm", [0, 0.8, -3, 900, float("nan")])
def test_impossible_typed_size_is_rejected(size_mm):
    with pytest.raises(InputError, match="axes_mm holds"):
        make_review(axes_mm=(12, size_mm, 8))


def test_caliper_replaces_measured_axis():
    review = NoduleReview(Plane.TRANSVERSE, worksheet=TR4, long_axis=Chord((0, 0), (90, 120)))
    (nodule,) = compute_advice(review, pixel_mm=0.1).nodules
    assert nodule.views[0].long_axis_mm == pytest.approx(15)
    assert nodule.action is TiradsAction.BIOPSY


@pytest.mark.parametrize(
    ("worksheet", "length_mm", "acr_action", "eu_action"),
    [(TR4, 15, TiradsAction.BIOPSY, TiradsAction.FOLLOW_UP), (TR3, 22, TiradsAction.FOLLOW_UP, TiradsAction.BIOPSY)],
)
def test_guidelines_differ_at_their_thresholds(worksheet, length_mm, acr_action, eu_action):
    review = make_review(worksheet, (length_mm, 10, 8))
    assert compute_advice(review).nodules[0].action is acr_action
    assert compute_advice(review, guideline=Guideline.EU).nodules[0].action is eu_action


@pytest.mark.parametrize("guideline", Guideline)
def test_suspicious_nodes_suspend_size_thresholds(guideline):
    gland = Gland(suspicious_nodes=SuspiciousNodes.LEFT)
    (nodule,) = compute_advice(make_review(TR5, (4, 4, 3)), gland=gland, guideline=guideline).nodules
    assert nodule.action is None
    assert "consider biopsy at any size" in nodule.text


@pytest.mark.parametrize(("formula", "expected_ml"), [(VolumeFormula.ELLIPSOID, 9.42), (VolumeFormula.BRUNN, 8.62)])
def test_gland_volume_needs_both_lobes(formula, expected_ml):
    gland = Gland((50, 20, 18), (50, 20, None), volume_formula=formula)
    assert compute_gland_volume(gland).right_lobe_ml == pytest.approx(expected_ml, abs=0.01)
    assert compute_gland_volume(gland).total_ml is None
    assert compute_gland_volume(replace(gland, left_lobe_mm=(50, 20, 18))).total_ml == pytest.approx(
        2 * expected_ml, abs=0.02
    )


def test_increased_level_brings_follow_up_in_one_year():
    review = make_review(axes_mm=(9, 8, 6), prior_axes_mm=(7, 6, 6), prior_level=TiradsLevel.TR3)
    (nodule,) = compute_advice(review).nodules
    assert nodule.change.text == "Significant growth (prior 7 x 6 x 6 mm, volume +71%). ACR level TR3 before, TR4 now."
    assert nodule.text == "Follow-up ultrasound in 1 year, as the level has increased."


def test_growth_is_not_assessed_from_two_axes():
    (nodule,) = compute_advice(make_review(axes_mm=(None, 10, 8), prior_axes_mm=(12, 10, 8))).nodules
    assert nodule.change.growth is None


def test_prior_nodules_match_by_unique_location():
    prior = list_prior_nodules(compute_advice(make_review(side=LEFT), make_review(axes_mm=(9, 8, 6), side=RIGHT)))
    advice = compute_advice(make_review(side=RIGHT), prior_nodules=prior)
    assert advice.nodules[0].change.prior_axes_mm == (9, 8, 6)
    assert advice.unmatched_prior_nodules == prior[:1]


@pytest.mark.parametrize("other_pole", [Pole.UPPER, None])
def test_ambiguous_location_matches_only_by_readers_choice(other_pole):
    prior = (PriorNodule(1, RIGHT, Pole.UPPER, (9, 8, 6)), PriorNodule(2, RIGHT, other_pole, (12, 10, 8)))
    review = make_review(side=RIGHT, pole=Pole.UPPER)
    assert compute_advice(review, prior_nodules=prior).nodules[0].change is None
    assert compute_advice(replace(review, prior_number=2), prior_nodules=prior).nodules[0].change.prior_number == 2
