import math

import pytest

from lesioncad.errors import InputError
from lesioncad.guidelines.brock import Sex
from lesioncad.guidelines.nodule import Density, Lobe, LungLaterality
from lesioncad.lung.advice.exam import compute_chest_advice
from lesioncad.lung.advice.review_validation import find_review_errors, validate_chest_review, validate_nodule_review
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting
from lesioncad.report.chest.impression import format_chest_impression
from Testing.helpers.findings import make_axes, make_chest_findings, make_nodule

LEFT_NODULE = make_nodule(1, 26.6, side=LungLaterality.LEFT, density=Density.PART_SOLID, solid_axes=make_axes(9))
RESULT = make_chest_findings(LEFT_NODULE)


def create_review(**fields):
    patient = Patient(65, Sex.MALE, False, False)
    return ChestReview(Setting.SCREENING, patient, {1: NoduleReview(**fields)}, confirmed=True)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"lobe": Lobe.RIGHT_UPPER}, "Nodule 1 is in the left lung.*one of: left upper, left lower"),
        *(({"solid_part_mm": mm}, "Nodule 1 is 26.6 mm long.*up to 27 mm") for mm in (65, 27.1, -3, math.nan)),
    ],
)
def test_a_value_that_contradicts_the_measurements_is_rejected(fields, message):
    with pytest.raises(InputError, match=message):
        validate_chest_review(RESULT, create_review(**fields))
    with pytest.raises(InputError, match=message):
        validate_nodule_review(LEFT_NODULE, NoduleReview(**fields))


@pytest.mark.parametrize(
    ("review", "message"),
    [
        *((ChestReview(patient=Patient(age)), "up to 120 years") for age in (0, -1, 650, math.nan)),
        *((ChestReview(threshold=value), "0 to 1") for value in (-0.1, 50, math.nan)),
        (create_review(density=Density.GROUND_GLASS, solid_part_mm=7), "Nodule 1 is ground-glass"),
    ],
)
def test_other_invalid_numbers_are_rejected(review, message):
    with pytest.raises(InputError, match=message):
        validate_chest_review(RESULT, review)


@pytest.mark.parametrize(
    ("result", "fields"),
    [
        (RESULT, {"lobe": Lobe.LEFT_LOWER, "solid_part_mm": 27}),
        (RESULT, {"lobe": Lobe.RIGHT_UPPER, "accepted": False}),
        *((make_chest_findings(make_nodule(1, 9, side=None)), {"lobe": lobe}) for lobe in Lobe),
    ],
)
def test_consistent_values_can_be_confirmed(result, fields):
    review = create_review(**fields)
    validate_chest_review(result, review)
    assert not compute_chest_advice(result, review).provisional


def test_a_stored_invalid_review_is_provisional_and_its_values_are_not_used():
    review = create_review(lobe=Lobe.RIGHT_UPPER, solid_part_mm=65)
    advice = compute_chest_advice(RESULT, review)
    assert advice.provisional
    assert advice.missing == tuple(find_review_errors(RESULT, review))
    assert advice.get_nodule_advice(1).brock.rule == "Brock needs: lobe."
    assert advice.get_nodule_advice(1).appearance.solid_mean_axis_mm == 9
    status, _, finding, _ = format_chest_impression(RESULT, review, advice).splitlines()
    assert status.startswith("Provisional until the review is corrected. Nodule 1 is in the left lung")
    assert finding.startswith("Nodule 1, left lung: ")
    assert "65" not in finding + " ".join(advice.reader_changes)


def test_only_reported_candidates_without_a_decision_are_undecided():
    scores = {1: 0.9, 2: 0.9, 3: 0.1, 4: None}
    result = make_chest_findings(*(make_nodule(label, 9, detection_score=score) for label, score in scores.items()))
    assert create_review(accepted=True).get_undecided_labels(result) == [2]
