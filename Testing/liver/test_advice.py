from dataclasses import replace

import msgspec
import pytest

from lesioncad.guidelines.recist import ResponseCategory
from lesioncad.liver.advice import PARTIAL_LIVER_NOTE, LiverAdvice, compute_liver_advice
from lesioncad.liver.resection import Remnant
from lesioncad.liver.review import Couinaud, Cut, LesionReview, LiverReview
from lesioncad.report.liver.impression import format_liver_impression
from Testing.helpers.findings import make_alignment, make_lesion, make_liver_findings, make_prior

THREE_LESIONS = make_liver_findings(make_lesion(2, 60), make_lesion(3, 25), make_lesion(4, 15), study_day=0)
CYST = {2: LesionReview(benign=True)}
HCC = LiverReview(hepatocellular_carcinoma=True)
SINCE_BASELINE = LiverReview(prior_is_baseline=True)
PRIOR = make_prior(THREE_LESIONS)


def test_a_benign_lesion_leaves_burden_recist_and_milan_but_is_no_functional_liver():
    before, after = (
        compute_liver_advice(THREE_LESIONS, HCC),
        compute_liver_advice(THREE_LESIONS, replace(HCC, lesions=CYST)),
    )
    assert before.burden.count == 3
    assert before.recist.labels == (2, 3)
    assert not before.milan.within_size_and_number
    assert after.burden.count == 2
    assert after.recist.labels == (3, 4)
    assert after.milan.within_size_and_number
    assert after.burden.percent_of_liver == pytest.approx(100 * (8.181 + 1.767) / 1500, rel=1e-3)
    assert after.functional_volume_ml == before.functional_volume_ml == pytest.approx(1500 - 123.05, abs=0.01)
    assert after.reader_changes == ("Lesion 2: marked benign.",)


def test_milan_waits_for_the_diagnosis_and_says_what_it_cannot_establish():
    assert compute_liver_advice(THREE_LESIONS, LiverReview()).milan is None
    assert any("vascular invasion" in note for note in compute_liver_advice(THREE_LESIONS, HCC).notes)


def test_milan_names_lesions_under_10_mm_and_does_not_count_them():
    findings = make_liver_findings(make_lesion(2, 42), make_lesion(3, 5))
    impression = format_liver_impression(findings, HCC, compute_liver_advice(findings, HCC))
    assert "Within Milan" in impression
    assert "One tumour of 42 mm: up to 50 mm. Under 10 mm and not counted: Lesion 3 (5 mm)." in impression
    assert not compute_liver_advice(
        make_liver_findings(make_lesion(2, 42), make_lesion(3, 9.5)), HCC
    ).milan.within_size_and_number


def test_milan_is_not_assessed_without_a_lesion_of_10_mm():
    advice = compute_liver_advice(make_liver_findings(make_lesion(2, 9.4)), HCC)
    assert advice.milan is None
    assert "10 mm or more" in advice.missing[0]


def test_milan_takes_the_greatest_diameter_in_any_direction():
    assert not compute_liver_advice(
        make_liver_findings(make_lesion(2, 45, greatest_diameter_mm=58)), HCC
    ).milan.within_size_and_number


def test_part_of_a_liver_gives_no_ratio_and_can_exceed_milan_but_not_meet_it():
    advice = compute_liver_advice(make_liver_findings(make_lesion(2, 20), partial=True), HCC)
    assert advice.burden.percent_of_liver is None
    assert advice.functional_volume_ml is None
    assert advice.milan is None
    assert advice.notes == (PARTIAL_LIVER_NOTE,)
    assert advice.missing == (
        "Meeting transplant criteria needs an enhanced scan of the whole liver and of every tumour.",
    )
    assert not compute_liver_advice(
        make_liver_findings(make_lesion(2, 60), partial=True), HCC
    ).milan.within_size_and_number


def test_impression_gives_a_lower_bound_for_part_of_a_liver():
    findings = make_liver_findings(partial=True)
    impression = format_liver_impression(findings, LiverReview(), compute_liver_advice(findings, LiverReview()))
    assert f"Liver volume at least {int(findings.liver.imaged_volume_ml):,} mL".replace(",", "") in impression.replace(
        ",", ""
    )


@pytest.mark.parametrize(
    ("invasion", "spread", "expected_phrase", "is_within"),
    [
        (False, None, "which the reader has not excluded", True),
        (False, False, "No vascular invasion and no extrahepatic spread", True),
        (True, None, "Outside Milan, UCSF and up-to-seven: vascular invasion", False),
    ],
)
def test_invasion_and_spread_decide_the_transplant_sentence(invasion, spread, expected_phrase, is_within):
    findings = make_liver_findings(make_lesion(2, 49))
    review = LiverReview(hepatocellular_carcinoma=True, vascular_invasion=invasion, extrahepatic_spread=spread)
    impression = format_liver_impression(findings, review, compute_liver_advice(findings, review))
    assert expected_phrase in impression
    assert ("Within Milan" in impression) == ("Borderline" in impression) == is_within


def test_targets_are_proposed_and_changeable():
    proposed, chosen = (
        compute_liver_advice(THREE_LESIONS, LiverReview()).recist,
        compute_liver_advice(THREE_LESIONS, LiverReview(targets=(4,))).recist,
    )
    assert proposed.proposed
    assert proposed.sum_mm == 85
    assert proposed.response is None
    assert not chosen.proposed
    assert chosen.labels == (4,)
    assert chosen.sum_mm == 15


@pytest.mark.parametrize(("targets", "reason"), [((2, 3, 5), "allows 2"), ((4,), "too small"), ((5,), "cut off")])
def test_targets_that_recist_forbids_give_no_sum(targets, reason):
    findings = make_liver_findings(
        make_lesion(2, 30), make_lesion(3, 25), make_lesion(4, 8), make_lesion(5, 40, possibly_truncated=True)
    )
    assert compute_liver_advice(findings, LiverReview()).recist.labels == (2, 3)
    advice = compute_liver_advice(findings, LiverReview(targets=targets))
    assert advice.recist.sum_mm is None
    assert any(reason in item for item in advice.missing)


def test_typed_sums_give_a_response_only_with_both_sums_and_the_baseline_targets():
    findings, review = (
        make_liver_findings(make_lesion(2, 57), make_lesion(3, 8)),
        LiverReview(baseline_sum_mm=100, nadir_sum_mm=50),
    )
    for incomplete_review in (
        review,
        replace(review, targets=(2, 3), nadir_sum_mm=None),
        replace(review, targets=(2, 9)),
    ):
        advice = compute_liver_advice(findings, incomplete_review)
        assert advice.recist.response is None
        assert len(advice.missing) == 1
    assert (
        compute_liver_advice(findings, replace(review, targets=(2, 3))).recist.response.response
        is ResponseCategory.PROGRESSIVE
    )


def test_an_empty_scan_is_a_complete_response_only_if_the_reader_says_that_no_target_is_left():
    review = LiverReview(baseline_sum_mm=100, nadir_sum_mm=50)
    assert compute_liver_advice(make_liver_findings(), review).recist.response is None
    assert (
        compute_liver_advice(make_liver_findings(), replace(review, targets=())).recist.response.response
        is ResponseCategory.COMPLETE
    )


@pytest.mark.parametrize("prior", [None, PRIOR])
def test_choosing_no_target_among_remaining_lesions_is_no_complete_response(prior):
    current = replace(THREE_LESIONS, study=make_liver_findings(study_day=60).study)
    advice = compute_liver_advice(current, LiverReview(baseline_sum_mm=100, nadir_sum_mm=50, targets=()), prior)
    assert advice.recist.response is None
    assert "target" in advice.missing[0]


def test_the_baseline_targets_are_followed_even_when_another_lesion_outgrows_them():
    centres = [item.centre_lps_mm for item in THREE_LESIONS.lesions]
    current = make_liver_findings(
        make_lesion(2, 45, centres[2]), make_lesion(3, 40, centres[0]), make_lesion(9, 12), study_day=60
    )
    advice = compute_liver_advice(current, SINCE_BASELINE, PRIOR)
    assert advice.recist.labels == (3,)
    assert advice.recist.prior_labels == (2, 3)
    assert advice.recist.sum_mm == 40
    assert advice.recist.response.response is ResponseCategory.PARTIAL
    assert [change.status for change in advice.follow_up.changes] == ["growing", "smaller", "new", "gone"]
    assert any(note.startswith("New: Lesion 9.") for note in advice.notes)


def test_the_prior_scan_is_not_taken_for_the_baseline_unless_the_reader_says_so():
    current = make_liver_findings(make_lesion(2, 75), make_lesion(3, 30), study_day=60)
    assert compute_liver_advice(current, LiverReview(), PRIOR).recist.response is None
    review = LiverReview(targets=(2, 3), baseline_sum_mm=200, nadir_sum_mm=150)
    response = compute_liver_advice(current, review, PRIOR).recist.response
    assert response.response == ResponseCategory.PROGRESSIVE
    assert response.nadir_sum_mm == 85


def test_a_chosen_target_that_has_gone_stays_in_the_baseline_sum():
    prior = replace(PRIOR, review=LiverReview(targets=(3, 4)))
    response = compute_liver_advice(
        make_liver_findings(make_lesion(3, 25), study_day=60), replace(SINCE_BASELINE, targets=(3,)), prior
    ).recist.response
    assert response.sum_mm == 25
    assert response.baseline_sum_mm == 40


def test_a_lesion_marked_benign_today_was_no_target_at_baseline():
    advice = compute_liver_advice(
        replace(THREE_LESIONS, study=make_liver_findings(study_day=60).study),
        replace(SINCE_BASELINE, lesions=CYST),
        PRIOR,
    )
    assert advice.recist.prior_labels == (3, 4)
    assert advice.recist.response.response == ResponseCategory.STABLE


def test_a_target_outside_the_scan_is_no_response():
    prior = make_prior(make_liver_findings(make_lesion(2, 30, (0, 0, 120)), study_day=0), make_alignment(height_mm=100))
    advice = compute_liver_advice(make_liver_findings(study_day=60), SINCE_BASELINE, prior)
    assert advice.recist.response is None
    assert "outside the other scan" in advice.missing[0]


def test_accepting_the_proposed_targets_keeps_one_that_has_gone():
    current = make_liver_findings(make_lesion(3, 32), make_lesion(4, 15), study_day=60)
    proposed = compute_liver_advice(current, SINCE_BASELINE, PRIOR).recist
    accepted = compute_liver_advice(current, replace(SINCE_BASELINE, targets=proposed.labels), PRIOR).recist
    assert accepted.response == proposed.response
    assert accepted.response.response == ResponseCategory.PARTIAL
    assert accepted.response.baseline_sum_mm == 85
    assert compute_liver_advice(current, replace(SINCE_BASELINE, targets=(3, 4)), PRIOR).recist.prior_labels == (3, 4)


def test_a_prior_sum_that_may_lack_a_target_is_no_nadir():
    prior = make_prior(make_liver_findings(make_lesion(2, 20), make_lesion(3, 8), study_day=0))
    review = LiverReview(targets=(2,), baseline_sum_mm=60, nadir_sum_mm=28)
    response = compute_liver_advice(
        make_liver_findings(make_lesion(2, 26), study_day=60), review, prior
    ).recist.response
    assert response.response == ResponseCategory.PARTIAL
    assert response.nadir_sum_mm == 28


def test_marking_a_target_benign_is_no_response_against_typed_sums():
    current, prior = (
        replace(THREE_LESIONS, study=make_liver_findings(study_day=60).study),
        replace(PRIOR, review=LiverReview(targets=(2, 3))),
    )
    review = LiverReview(baseline_sum_mm=85, nadir_sum_mm=85)
    assert compute_liver_advice(current, review, prior).recist.response.response is ResponseCategory.STABLE
    advice = compute_liver_advice(current, replace(review, lesions=CYST), prior)
    assert advice.recist.response is None
    assert len(advice.missing) == 1


def test_a_target_that_has_split_is_not_judged_by_one_fragment():
    prior = make_prior(make_liver_findings(make_lesion(2, 60, (0, 0, 0)), study_day=0))
    current = make_liver_findings(make_lesion(2, 30, (-14, 0, 0)), make_lesion(3, 25, (17, 0, 0)), study_day=60)
    advice = compute_liver_advice(current, SINCE_BASELINE, prior)
    assert advice.recist.response is None
    assert "Lesion 3" in advice.missing[0]
    assert compute_liver_advice(
        current, replace(SINCE_BASELINE, lesions={3: LesionReview(benign=True)}), prior
    ).recist.response


def test_the_impression_counts_no_benign_lesion_as_new_or_gone():
    current = make_liver_findings(make_lesion(2, 60), make_lesion(3, 25), make_lesion(9, 12), study_day=60)
    review = LiverReview({9: LesionReview(benign=True)})
    prior = replace(PRIOR, review=LiverReview({4: LesionReview(benign=True)}))
    assert "Since the prior scan: 2 stable." in format_liver_impression(
        current, review, compute_liver_advice(current, review, prior)
    )


def test_the_impression_says_when_the_remnant_is_too_small():
    rule = "24.0% of Vauthey's standard volume is below the lowest published limit, 30%."
    remnant = Remnant("left", 450, 33.0, 24.0, 28.0, 12.0, (2,), (), (), rule)
    assert rule in format_liver_impression(THREE_LESIONS, HCC, compute_liver_advice(THREE_LESIONS, HCC), remnant)


def test_a_height_in_metres_is_reported_as_invalid():
    advice = compute_liver_advice(THREE_LESIONS, LiverReview(height_cm=1.7, weight_kg=70))
    assert advice.standard_volumes is None
    assert "120-230 cm" in advice.missing[0]


def test_findings_review_and_advice_round_trip_through_json():
    review = replace(SINCE_BASELINE, lesions={3: LesionReview(couinaud=Couinaud.S4A)}, cut=Cut((0, 0, 0), (1, 0, 0)))
    advice = compute_liver_advice(make_liver_findings(make_lesion(2, 30), study_day=60), review, PRIOR)
    for value, value_type in ((THREE_LESIONS, type(THREE_LESIONS)), (review, LiverReview), (advice, LiverAdvice)):
        assert msgspec.json.decode(msgspec.json.encode(value), type=value_type) == value
