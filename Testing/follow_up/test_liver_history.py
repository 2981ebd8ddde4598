"""Liver lesions and RECIST over several visits."""

from dataclasses import replace

import pytest

from lesioncad.guidelines.recist import NewLesionCall, ResponseCategory
from lesioncad.images.terminology import SegmentType
from lesioncad.liver.review import Couinaud, LesionReview
from lesioncad.report.history import build_history_rows
from lesioncad.report.liver.panel_text import format_recist_summary
from Testing.helpers.findings import make_alignment, make_lesion, make_liver_findings
from Testing.helpers.visits import read_visit

SITES = (-100.0, 0.0, 0.0), (0.0, 0.0, 120.0), (100.0, 0.0, 0.0), (0.0, 100.0, 0.0)


def create_scan(day, *sizes_mm):
    """Return one lesion for each size above 0, labelled by descending size as the analysis does."""
    present = sorted(((size_mm, site) for size_mm, site in zip(sizes_mm, SITES, strict=False) if size_mm), reverse=True)
    return make_liver_findings(*(make_lesion(label, *each) for label, each in enumerate(present, 2)), study_day=day)


def follow_from_baseline(*sizes_mm_by_visit, **inputs):
    visits = [read_visit(create_scan(0, *sizes_mm_by_visit[0]))]
    for index, sizes_mm in enumerate(sizes_mm_by_visit[1:], 1):
        visits.append(read_visit(create_scan(60 * index, *sizes_mm), visits[-1], prior_is_baseline=True, **inputs))
    return visits[1:]


def test_baseline_and_nadir_survive_prior_is_baseline_at_every_visit():
    visits = follow_from_baseline((60, 40, 15), (30, 20, 25), (30, 25, 28), (35, 30, 28))
    responses = [visit.advice.recist.response for visit in visits]
    assert [(each.sum_mm, each.baseline_sum_mm, each.nadir_sum_mm) for each in responses] == [
        (50, 100, 100),
        (55, 100, 50),
        (65, 100, 50),
    ]
    assert [visit.advice.overall_response.response.name for visit in visits] == ["PARTIAL", "PARTIAL", "PROGRESSIVE"]
    assert {visit.advice.recist.labels for visit in visits} == {(2, 3)}


def test_target_that_reappears_keeps_its_number_and_is_progression():
    visits = follow_from_baseline((30, 20), (0, 0), (0, 0), (0, 8))
    assert [visit.advice.overall_response.response.name for visit in visits] == ["COMPLETE", "COMPLETE", "PROGRESSIVE"]
    assert visits[-1].advice.recist.labels == (3,)


def test_persisting_non_target_limits_complete_to_partial_response():
    (visit,) = follow_from_baseline((30, 20, 8), (0, 0, 8))
    assert visit.advice.recist.response.response is ResponseCategory.COMPLETE
    assert visit.advice.overall_response.response is ResponseCategory.PARTIAL


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({}, "depends on a new lesion"),
        ({"lesions": {4: LesionReview(new_lesion=NewLesionCall.UNEQUIVOCAL)}}, "progressive disease"),
        ({"lesions": {4: LesionReview(new_lesion=NewLesionCall.EQUIVOCAL)}}, "stable disease"),
        ({"lesions": {4: LesionReview(benign=True)}}, "stable disease"),
        ({"non_target_progression": True}, "progressive disease"),
    ],
)
def test_overall_response_with_stable_targets_and_a_new_lesion(inputs, expected):
    (visit,) = follow_from_baseline((30, 20), (30, 20, 45), **inputs)
    assert f"RECIST 1.1, overall response in the liver: {expected}." in visit.impression


@pytest.mark.parametrize(("size_mm", "expected"), [(6, ResponseCategory.STABLE), (12, None)])
def test_equivocal_lesion_needs_a_new_judgement_once_it_grows(size_mm, expected):
    (second,) = follow_from_baseline(
        (30, 20), (30, 20, 6), lesions={4: LesionReview(new_lesion=NewLesionCall.EQUIVOCAL)}
    )
    assert read_visit(create_scan(120, 30, 20, size_mm), second).advice.overall_response.response is expected


def test_visit_that_misses_a_target_is_not_evaluable_and_keeps_the_baseline():
    first = read_visit(create_scan(0, 30, 20))
    second = read_visit(create_scan(60, 20), first, make_alignment(height_mm=100), prior_is_baseline=True)
    third = read_visit(create_scan(120, 20, 12), second, make_alignment(prior_height_mm=100))
    assert second.advice.overall_response.response is ResponseCategory.NOT_EVALUABLE
    assert (third.advice.recist.sum_mm, third.advice.recist.response.baseline_sum_mm) == (32, 50)


def test_changed_targets_do_not_use_the_stored_sums():
    (second,) = follow_from_baseline((30, 20, 15), (30, 20, 15))
    advice = read_visit(create_scan(120, 30, 20, 15), second, targets=(4,)).advice
    assert advice.recist.response is None
    assert "targets differ" in advice.missing[0]


def test_follow_up_without_stored_history_is_refused_as_baseline():
    first = read_visit(create_scan(0, 30, 20))
    first.review = replace(first.review, prior_is_baseline=True)
    advice = read_visit(create_scan(60, 30, 20), first, prior_is_baseline=True).advice
    assert advice.recist.response is None
    assert "itself a follow-up" in advice.missing[0]


def test_segment_and_benign_mark_follow_the_lesion():
    reviews = {2: LesionReview(couinaud=Couinaud.S7), 3: LesionReview(benign=True)}
    visit = read_visit(create_scan(0, 30, 20), lesions=reviews, hepatocellular_carcinoma=True)
    for day in (60, 120, 180):
        visit = read_visit(create_scan(day, 15, 20), visit)
    assert [(lesion.label, lesion.long_axis_mm) for lesion in visit.findings.lesions] == [(2, 15), (3, 20)]
    assert (visit.review.lesions, visit.review.hepatocellular_carcinoma) == (reviews, True)


@pytest.mark.parametrize(("target_mm", "expected"), [(30, ResponseCategory.STABLE), (0, None)])
def test_non_target_that_returns_is_new_only_after_complete_response(target_mm, expected):
    sizes_mm = (target_mm, 2 * target_mm / 3)
    *_, visit = follow_from_baseline((30, 20, 12), sizes_mm, (*sizes_mm, 12))
    assert [change.status for change in visit.advice.follow_up.changes if change.match.label == 4] == ["seen again"]
    assert visit.advice.overall_response.response is expected


@pytest.mark.parametrize(("size_mm", "is_benign"), [(11.2, True), (16, False)])
def test_benign_mark_is_not_inherited_by_a_grown_lesion(size_mm, is_benign):
    first = read_visit(create_scan(0, 10), lesions={2: LesionReview(benign=True)})
    second = read_visit(create_scan(90, size_mm), first)
    assert second.review.get_lesion_review(2).benign is is_benign
    assert any("was marked benign" in note for note in second.advice.notes) is not is_benign


@pytest.mark.parametrize("is_confirmed", [False, True])
def test_undetected_target_is_called_resolved_only_in_a_confirmed_reading(is_confirmed):
    second, third = follow_from_baseline((30, 20), (30, 0), (30, 0), confirmed=is_confirmed)
    for text in ("1 resolved", "(proposed target): resolved"):
        assert (text in second.impression) is is_confirmed
    expected = "resolved" if is_confirmed else "not detected (resolved or missed)"
    assert f"of the prior: {expected}," in format_recist_summary(second.advice)[-1]
    rows = build_history_rows(SegmentType.LIVER_TUMOUR, second.advice.history, is_provisional=not is_confirmed)
    assert rows[-1]["Day 60"] == expected
    for visit in (second, third):
        assert ("counts Lesion 3 as 0 mm" in visit.impression) is not is_confirmed


def test_target_found_in_hindsight_corrects_the_nadir():
    (second,) = follow_from_baseline((30, 20), (28, 0))
    second.findings = create_scan(60, 28, 19)  # As `add_prior_lesions` extends it; the history lacks the lesion.
    third = read_visit(create_scan(120, 28, 20), second)
    assert (third.advice.recist.response.nadir_sum_mm, third.advice.history.recist.nadir_sum_mm) == (47, 47)
    assert third.advice.overall_response.response is ResponseCategory.STABLE


def test_impression_says_that_a_returning_target_may_have_been_missed():
    *_, visit = follow_from_baseline((30, 20), (30, 0), (30, 20))
    assert "Lesion 3, a target, is seen again" in visit.impression


def test_typed_nadir_does_not_hide_the_smaller_sum_of_the_prior():
    (second,) = follow_from_baseline((60, 40), (30, 20))
    advice = read_visit(create_scan(120, 40, 25), second, baseline_sum_mm=100, nadir_sum_mm=100).advice
    assert (advice.recist.response.nadir_sum_mm, advice.recist.response.response) == (50, ResponseCategory.PROGRESSIVE)


def test_benign_mark_is_removed_by_slow_growth_and_inherited_once_marked_again():
    marks = {2: LesionReview(benign=True)}
    second = read_visit(create_scan(90, 21.2), read_visit(create_scan(0, 20), lesions=marks))
    third = read_visit(create_scan(180, 22.4), second)
    assert [visit.review.get_lesion_review(2).benign for visit in (second, third)] == [True, False]
    assert any("was marked benign" in note for note in third.advice.notes)
    marked_again = read_visit(create_scan(180, 22.4), second, lesions=marks)
    assert read_visit(create_scan(270, 22.4), marked_again).review.get_lesion_review(2).benign
