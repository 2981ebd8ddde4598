import math
import subprocess
import sys
from dataclasses import replace

import msgspec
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
from lesioncad.thyroid.advice import ThyroidAdvice, compute_thyroid_advice
from lesioncad.thyroid.findings import Chord, SuspicionClassifier, SuspicionPrediction, ThyroidNodule
from lesioncad.thyroid.review import NoduleReview, Plane, Review, Scale, ScaleSource, ThyroidLaterality

TR4 = Worksheet(Composition.SOLID, Echogenicity.HYPOECHOIC, None, Margin.SMOOTH, ())
TR5 = replace(TR4, foci=(Focus.PUNCTATE,))
ACROSS = NoduleReview(Plane.TRANSVERSE, worksheet=TR4)
ALONG = NoduleReview(Plane.LONGITUDINAL, same_nodule_as=1)


def outline(width_px, height_px, label=1, pixel_mm=0.1, **changes):
    axes = Chord((0, 0), (width_px, 0)), Chord((0, 0), (0, height_px))
    long, short = axes if width_px >= height_px else axes[::-1]
    area = math.pi / 4 * width_px * height_px
    nodule = ThyroidNodule(label, 0, (0, 0, width_px, height_px), (0, 0), long, short, width_px, height_px, area)
    return replace(nodule, region_pixel_mm=pixel_mm, **changes)


def advised(nodules, *reviews):
    (only,) = compute_thyroid_advice(nodules, Review(dict(enumerate(reviews, 1)))).nodules
    return only


def test_two_views_give_three_axes_a_volume_and_advice_by_the_largest():
    advice = advised([outline(120, 80), outline(100, 40, 2, pixel_mm=0.2)], ACROSS, ALONG)
    assert advice.size.axes_mm == pytest.approx((20, 12, 8))
    assert advice.size.volume_ml == pytest.approx(math.pi / 6 * 1.92)
    assert (advice.size.text, advice.level_text) == ("20 x 12 x 8 mm, 1 mL", "TR4 (4 points)")
    assert advice.action is TiradsAction.BIOPSY


@pytest.mark.parametrize(
    ("long_px", "action"),
    [(94, TiradsAction.NONE), (95, TiradsAction.FOLLOW_UP), (144, TiradsAction.FOLLOW_UP), (145, TiradsAction.BIOPSY)],
)
def test_two_views_settle_every_size(long_px, action):
    assert advised([outline(90, 60), outline(long_px, 60, 2)], ACROSS, ALONG).action is action


@pytest.mark.parametrize("width_px", [60, 120, 144])
def test_one_view_never_rules_out_a_biopsy(width_px):
    advice = advised([outline(width_px, 40)], ACROSS)
    assert (advice.action, advice.size.text) == (None, f"at least {round(width_px / 10)} mm")
    assert "not ruled out" in advice.text
    assert "longitudinal" in advice.text
    assert ("follow-up" in advice.text) == (width_px >= 95)


def test_one_view_that_is_large_enough_asks_for_a_biopsy():
    assert advised([outline(145, 40)], ACROSS).action is TiradsAction.BIOPSY


@pytest.mark.parametrize(
    ("second", "review"),
    [
        (outline(110, 50, 2), replace(ALONG, plane=Plane.TRANSVERSE)),
        (outline(110, 50, 2), replace(ALONG, plane=None)),
        (outline(110, 50, 2, pixel_mm=None), ALONG),
        (outline(110, 50, 2, possibly_truncated=True), ALONG),
        (outline(110, 50, 2), replace(ALONG, rejected=True)),
    ],
)
def test_a_second_view_that_gives_no_third_axis_rules_nothing_out(second, review):
    advice = advised([outline(120, 80), second], ACROSS, review)
    assert advice.size.text.startswith("at least 12" if not second.possibly_truncated else "at least 11 x 12")
    assert advice.action is None


def test_without_calibration_there_are_pixels_a_level_and_no_advice():
    advice = advised([outline(400, 300, pixel_mm=None, calibration_note="Resized.")], ACROSS)
    assert (advice.size.text, advice.score.level, advice.action) == ("400 x 300 pixels", TiradsLevel.TR4, None)
    assert (advice.views[0].long_axis_mm, advice.views[0].scale_source) == (None, None)
    assert "Resized." in advice.notes


@pytest.mark.parametrize("composition", [Composition.MIXED, Composition.SOLID])
def test_an_anechoic_solid_part_gets_no_reassurance(composition):
    worksheet = replace(TR4, composition=composition, echogenicity=Echogenicity.ANECHOIC)
    advice = advised([outline(400, 300)], replace(ACROSS, worksheet=worksheet))
    assert advice.action is None
    assert "solid part" in advice.text


def test_a_benign_level_needs_neither_size_nor_plane():
    advice = advised([outline(400, 300, pixel_mm=None)], NoduleReview(worksheet=Worksheet(Composition.SPONGIFORM)))
    assert (advice.score.level, advice.action) == (TiradsLevel.TR1, TiradsAction.NONE)


@pytest.mark.parametrize(
    ("scale", "source", "long_mm"),
    [
        (None, ScaleSource.DICOM_REGION, 12),
        (Scale(0.2), ScaleSource.TYPED, 24),
        (Scale.from_line((5, 5), (65, 85), 5), ScaleSource.LINE, 6),
    ],
)
def test_the_readers_scale_replaces_the_files_and_its_source_is_recorded(scale, source, long_mm):
    advice = advised([outline(120, 80)], replace(ACROSS, scale=scale))
    assert (advice.views[0].scale_source, advice.views[0].long_axis_mm) == (source, pytest.approx(long_mm))
    assert any("the file says 0.1 mm" in note for note in advice.notes) == bool(scale)


def test_a_line_down_the_depth_scale_allows_for_non_square_pixels():
    review = replace(ACROSS, scale=Scale.from_line((0, 0), (0, 50), 10))
    (view,) = advised([outline(120, 30, pixel_mm=None, pixel_aspect=2)], review).views
    assert (view.pixel_width_mm, view.pixel_height_mm, view.short_axis_mm) == pytest.approx((0.1, 0.2, 6))


@pytest.mark.parametrize("length_mm", [0, -1, math.nan, math.inf, 0.004, 2.1])
def test_an_impossible_pixel_size_is_refused(length_mm):
    with pytest.raises(InputError, match="millimetres"):
        Scale(length_mm)


def test_a_line_too_short_to_calibrate_is_refused():
    assert Scale.from_line((0, 0), (0, 20), 10).compute_pixel_width_mm(1) == 0.5
    with pytest.raises(InputError, match="Draw it over more"):
        Scale.from_line((0, 0), (0, 19), 10)


@pytest.mark.parametrize(
    ("plane", "shape", "level_text"),
    [
        (Plane.TRANSVERSE, Shape.TALLER_THAN_WIDE, "TR5 (7 points)"),
        (Plane.LONGITUDINAL, None, "TR4 to TR5 (incomplete)"),
        (None, None, "TR4 to TR5 (incomplete)"),
    ],
)
def test_shape_is_measured_on_a_transverse_view_only(plane, shape, level_text):
    advice = advised([outline(200, 300)], replace(ACROSS, plane=plane))
    assert (advice.measured_shape, advice.level_text) == (shape, level_text)
    assert advice.action is (TiradsAction.BIOPSY if shape else None)


def test_shape_comes_from_the_transverse_view_of_two_and_the_reader_may_overrule_it():
    views, across = [outline(200, 90), outline(80, 90, 2)], NoduleReview(Plane.TRANSVERSE, same_nodule_as=1)
    along = replace(ACROSS, plane=Plane.LONGITUDINAL)
    assert advised(views, along, across).worksheet.shape is Shape.TALLER_THAN_WIDE
    overruled = advised(views, replace(along, worksheet=replace(TR4, shape=Shape.WIDER_THAN_TALL)), across)
    assert (overruled.measured_shape, overruled.score.level) == (Shape.TALLER_THAN_WIDE, TiradsLevel.TR4)


def test_an_outline_cut_off_by_the_image_has_no_measured_shape():
    cut_off = outline(100, 130, possibly_truncated=True)
    advice = advised([cut_off], ACROSS)
    assert (advice.measured_shape, advice.level_text, advice.action) == (None, "TR4 to TR5 (incomplete)", None)
    assert any("not wholly imaged" in note for note in advice.notes)
    stated = replace(ACROSS, worksheet=replace(TR4, shape=Shape.WIDER_THAN_TALL))
    assert advised([cut_off], stated).score.level is TiradsLevel.TR4
    whole = NoduleReview(Plane.TRANSVERSE, same_nodule_as=1)
    assert advised([cut_off, outline(120, 90, 2)], ACROSS, whole).measured_shape is Shape.WIDER_THAN_TALL


def test_a_nearly_round_nodule_is_pointed_out():
    assert any("1.02" in note for note in advised([outline(100, 102)], ACROSS).notes)
    assert not advised([outline(100, 110)], ACROSS).notes


def test_neither_a_suggestion_nor_a_rating_scores():
    rating = SuspicionPrediction(SuspicionClassifier.AUTO, 0.99, "", "suspicious", 0.8, 0.7, 0.9)
    nodule = outline(300, 200, ratings=(rating,), suggested=Worksheet(Composition.SOLID))
    open_advice = advised([nodule], replace(ACROSS, worksheet=replace(TR4, composition=None)))
    assert (open_advice.suggested.composition, open_advice.action) == (Composition.SOLID, None)
    assert open_advice.level_text == "TR1 to TR4 (incomplete)"
    assert advised([nodule], ACROSS) == advised([outline(300, 200)], ACROSS)


def test_only_the_two_nodules_with_most_points_are_sampled_and_size_breaks_a_tie():
    nodules = [outline(width_px, 100, label) for label, width_px in enumerate([400, 110, 300, 200, 160], 1)]
    reviews = {label: replace(ACROSS, worksheet=TR5 if label == 2 else TR4) for label in range(1, 6)}
    advice = compute_thyroid_advice(nodules, Review(reviews)).nodules
    assert [each.action for each in advice] == [TiradsAction.BIOPSY] * 2 + [TiradsAction.FOLLOW_UP] * 2 + [
        TiradsAction.NONE
    ]
    assert [each.label for each in advice if "four" in each.text] == [5]


@pytest.mark.parametrize("links", [{2: 1, 3: 1}, {2: 3, 3: 1}, {1: 2, 2: 3, 3: 1}, {1: 1, 2: 1, 3: 2}])
def test_views_join_through_chains_and_loops(links):
    review = Review({label: NoduleReview(same_nodule_as=other) for label, other in links.items()})
    advice = compute_thyroid_advice([outline(100, 50, label) for label in (1, 2, 3, 4)], review)
    assert [sorted(view.label for view in each.views) for each in advice.nodules] == [[1, 2, 3], [4]]
    assert advice.get_nodule_advice(2) is advice.get_nodule_advice(3)


def test_a_view_of_a_removed_outline_stands_alone():
    assert compute_thyroid_advice([outline(100, 50, 2)], Review({2: ALONG})).nodules[0].label == 2


def test_views_that_disagree_are_pointed_out():
    other = replace(ALONG, side=ThyroidLaterality.LEFT, worksheet=TR5)
    advice = advised([outline(120, 80), outline(100, 40, 2)], replace(ACROSS, side=ThyroidLaterality.RIGHT), other)
    assert (advice.side, advice.score.level) == (ThyroidLaterality.RIGHT, TiradsLevel.TR4)
    assert [word in " ".join(advice.notes) for word in ("differ in foci", "different sides")] == [True, True]


def test_findings_review_and_advice_survive_json():
    nodules = (outline(120, 80), outline(100, 40, 2))
    review = Review({1: replace(ACROSS, worksheet=TR5, scale=Scale.from_line((0, 0), (0, 99), 10)), 2: ALONG})
    for value, kind in (
        (nodules, tuple[ThyroidNodule, ...]),
        (review, Review),
        (compute_thyroid_advice(nodules, review), ThyroidAdvice),
    ):
        assert msgspec.json.decode(msgspec.json.encode(value), type=kind) == value


def test_advice_needs_no_package_but_numpy():
    heavy = "{'scipy', 'skimage', 'PIL', 'pydicom', 'msgspec', 'onnxruntime'}"
    script = f"import sys, lesioncad.thyroid.advice; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_rule_prints_the_size_that_it_compared():
    advice = advised([outline(80, 60), outline(144.6, 40, 2)], ACROSS, ALONG)
    assert advice.action is TiradsAction.FOLLOW_UP
    assert advice.rule.endswith("by the largest of three axes: 14 mm (rounded from 14.46).")
