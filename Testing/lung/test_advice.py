from dataclasses import replace
from datetime import date

import msgspec
import pytest

from lesioncad.follow_up.matching import MatchCorrection
from lesioncad.follow_up.notes import DATES_MISSING_NOTE, DATES_REVERSED_NOTE
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.brock import Sex
from lesioncad.guidelines.fleischner import FleischnerAction, Risk
from lesioncad.guidelines.lung_rads import LungRadsCategory
from lesioncad.guidelines.nodule import Calcification, Cyst, Density, Lobe, NoduleLocation
from lesioncad.images.ruler import LesionAxes
from lesioncad.lung.advice.exam import ChestAdvice, compute_chest_advice
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting
from lesioncad.report.chest.impression import format_chest_impression
from Testing.helpers.findings import make_alignment, make_axes, make_chest_findings, make_nodule, make_prior

SCREENING, INCIDENTAL = ChestReview(Setting.SCREENING), ChestReview(Setting.INCIDENTAL)
WOMAN = Patient(65, Sex.FEMALE, False, True, Risk.HIGH, False, False)


def create_review(review=SCREENING, label=1, **fields):
    return replace(review, nodules={**review.nodules, label: NoduleReview(**fields)})


def contains_text(sentences, text):
    return any(text in sentence for sentence in sentences)


def test_without_a_setting_only_assumed_categories_are_given():
    advice = compute_chest_advice(make_chest_findings(make_nodule(1, 12)), ChestReview())
    nodule_advice = advice.get_nodule_advice(1)
    shown = (
        advice.lung_rads,
        advice.fleischner,
        nodule_advice.lung_rads,
        nodule_advice.fleischner,
        nodule_advice.brock,
        nodule_advice.t_category,
    )
    assert shown == (None,) * 6
    assert contains_text(advice.missing, "screening or incidental")
    assert nodule_advice.assumed.t_category == "T1b"
    assert nodule_advice.assumed.lung_rads == "4A"
    assert "were it a cancer" in nodule_advice.assumed.t_category_assumes
    assert "baseline" in nodule_advice.assumed.lung_rads_assumes


def test_a_suspected_cancer_gets_its_t_category():
    advice = compute_chest_advice(
        make_chest_findings(make_nodule(1, 12)), create_review(ChestReview(), suspected_cancer=True)
    )
    assert advice.get_nodule_advice(1).t_category.category == "T1b"
    assert contains_text(advice.notes, "not a stage")


def test_no_nodule_is_provisional_until_confirmed_and_needs_detection_or_confirmation():
    assert compute_chest_advice(make_chest_findings(), SCREENING).lung_rads.code == "1"
    assert compute_chest_advice(make_chest_findings(), SCREENING).provisional
    assert compute_chest_advice(make_chest_findings(searched=False), SCREENING).lung_rads is None
    assert compute_chest_advice(make_chest_findings(searched=False), INCIDENTAL).fleischner is None
    confirmed = compute_chest_advice(make_chest_findings(searched=False), replace(SCREENING, confirmed=True))
    assert confirmed.lung_rads.code == "1"
    assert not confirmed.provisional


@pytest.mark.parametrize(
    ("review", "labels", "category"),
    [
        (SCREENING, [1, 3], "4A"),
        (create_review(accepted=False), [3], "2"),
        (replace(SCREENING, threshold=0.3), [1, 2, 3], "4B"),
        (replace(SCREENING, threshold=1.0), [3], "2"),
        (create_review(label=2, accepted=True), [1, 2, 3], "4B"),
    ],
)
def test_rejected_and_low_score_candidates_leave_the_category(review, labels, category):
    advice = compute_chest_advice(
        make_chest_findings(
            make_nodule(1, 9, detection_score=0.5), make_nodule(2, 20, detection_score=0.3), make_nodule(3, 4)
        ),
        review,
    )
    assert [nodule.label for nodule in advice.nodules] == labels
    assert advice.lung_rads.code == category


def test_estimated_calcification_never_lowers_a_category():
    findings = make_chest_findings(make_nodule(1, 12, calcified=True))
    assert compute_chest_advice(findings, SCREENING).lung_rads.code == "4A"
    assert contains_text(compute_chest_advice(findings, SCREENING).get_nodule_advice(1).notes, "may be calcified")
    assert compute_chest_advice(findings, create_review(calcification=Calcification.BENIGN)).lung_rads.code == "1"


def test_spiculation_suggests_4x_and_only_the_reader_confirms_it():
    findings = make_chest_findings(
        make_nodule(1, 9, spiculation_probability=0.9), make_nodule(2, 5, spiculation_probability=0.9)
    )
    advice = compute_chest_advice(findings, SCREENING)
    assert advice.lung_rads.code == "4A"
    assert advice.get_nodule_advice(1).suggest_4x
    assert not advice.get_nodule_advice(2).suggest_4x
    assert not compute_chest_advice(findings, create_review(spiculated=False)).get_nodule_advice(1).suggest_4x
    assert compute_chest_advice(findings, create_review(confirmed_4x=True)).lung_rads.code == "4X"


def test_overridden_density_and_location_change_the_advice_and_are_recorded():
    findings = make_chest_findings(make_nodule(1, 9, solid_axes=make_axes(7), detection_score=0.9))
    assert compute_chest_advice(findings, create_review(location=NoduleLocation.JUXTAPLEURAL)).lung_rads.code == "2"
    assert compute_chest_advice(findings, create_review(density=Density.PART_SOLID)).lung_rads.code == "4A"
    advice = compute_chest_advice(findings, create_review(density=Density.PART_SOLID, solid_part_mm=4))
    assert advice.lung_rads.code == "3"
    assert advice.reader_changes == ("Nodule 1: part-solid instead of solid; solid part 4 mm.",)
    assert (
        compute_chest_advice(
            findings, create_review(density=Density.SOLID, spiculated=False, accepted=True)
        ).reader_changes
        == ()
    )


def test_a_solid_part_that_was_never_measured_is_asked_for():
    advice = compute_chest_advice(
        make_chest_findings(make_nodule(1, 15, density=Density.GROUND_GLASS)), create_review(density=Density.PART_SOLID)
    )
    assert contains_text(advice.get_nodule_advice(1).notes, "categories are minimums")


def test_brock_says_what_it_lacks_and_then_gives_the_worked_example():
    findings = make_chest_findings(
        make_nodule(1, 15, spiculation_probability=0.8), make_nodule(2, 5), make_nodule(3, 6)
    )
    incomplete_estimate = (
        compute_chest_advice(findings, replace(SCREENING, patient=Patient(65, emphysema=False)))
        .get_nodule_advice(1)
        .brock
    )
    assert incomplete_estimate.probability is None
    assert incomplete_estimate.rule == "Brock needs: sex, family history, lobe."
    review = create_review(replace(SCREENING, patient=WOMAN), lobe=Lobe.LEFT_UPPER)
    review = create_review(create_review(review, 2, accepted=False), 3, calcification=Calcification.BENIGN)
    assert compute_chest_advice(findings, review).get_nodule_advice(1).brock.probability == pytest.approx(
        0.4974, abs=5e-5
    )


@pytest.mark.parametrize(("size_mm", "has_probability"), [(2.4, False), (2.5, True), (30.4, True), (30.5, False)])
def test_brock_keeps_to_its_range(size_mm, has_probability):
    advice = compute_chest_advice(
        make_chest_findings(make_nodule(1, size_mm)),
        create_review(replace(SCREENING, patient=WOMAN), lobe=Lobe.LEFT_UPPER),
    )
    assert (advice.get_nodule_advice(1).brock.probability is not None) is has_probability


@pytest.mark.parametrize("patient_fields", [{"age_years": 34}, {"known_cancer": True}, {"immunosuppressed": True}])
def test_fleischner_is_withheld_from_patients_it_does_not_cover(patient_fields):
    advice = compute_chest_advice(
        make_chest_findings(make_nodule(1, 7)), replace(INCIDENTAL, patient=replace(WOMAN, **patient_fields))
    )
    assert advice.fleischner is None
    assert advice.get_nodule_advice(1).fleischner is None
    assert contains_text(advice.notes, "does not apply")


def test_fleischner_names_what_was_not_stated():
    advice = compute_chest_advice(make_chest_findings(make_nodule(1, 7)), replace(INCIDENTAL, patient=Patient(35)))
    assert contains_text(advice.missing, "Not stated: known cancer, immunosuppression")
    assert contains_text(advice.missing, "low or high")
    advice = compute_chest_advice(make_chest_findings(make_nodule(1, 7)), replace(INCIDENTAL, patient=WOMAN))
    assert advice.fleischner.management == FleischnerAction.SOLID_HIGH_RISK
    assert advice.missing == ()


def test_an_airway_nodule_never_reads_as_no_follow_up():
    advice = compute_chest_advice(
        make_chest_findings(make_nodule(1, 9), make_nodule(2, 3)),
        create_review(INCIDENTAL, location=NoduleLocation.PROXIMAL_AIRWAY),
    )
    assert advice.fleischner.management == "If low risk: Manage individually. If high risk: Optional CT at 12 months."
    assert contains_text(advice.notes, "Manage individually: 1")
    findings, review = (
        make_chest_findings(make_nodule(1, 9)),
        create_review(INCIDENTAL, location=NoduleLocation.PROXIMAL_AIRWAY),
    )
    assert compute_chest_advice(findings, review).fleischner is None
    assert "does not apply to nodule 1: manage individually" in format_chest_impression(
        findings, review, compute_chest_advice(findings, review)
    )


def test_part_of_the_lungs_can_make_a_screen_positive_but_not_negative():
    negative = make_chest_findings(make_nodule(1, 4), partly_covered=True)
    assert compute_chest_advice(negative, SCREENING).lung_rads.code == "0"
    assert compute_chest_advice(negative, replace(SCREENING, lungs_fully_covered=True)).lung_rads.code == "2"
    positive = compute_chest_advice(make_chest_findings(make_nodule(1, 20), partly_covered=True), SCREENING)
    assert positive.lung_rads.code == "4B"
    assert contains_text(positive.notes, "part of the lungs")


@pytest.mark.parametrize(("review", "limit_mm"), [(SCREENING, 2.5), (INCIDENTAL, 1.5), (ChestReview(), 1.5)])
def test_slices_too_thick_for_the_guideline_are_stated(review, limit_mm):
    assert not contains_text(
        compute_chest_advice(make_chest_findings(thickness_mm=limit_mm + 1e-6), review).notes, "too thick"
    )
    assert contains_text(
        compute_chest_advice(make_chest_findings(thickness_mm=limit_mm + 0.1), review).notes, "too thick"
    )


PRIOR = make_prior(make_chest_findings(make_nodule(1, 9), make_nodule(2, 5), make_nodule(3, 6), study_day=0))
CURRENT = make_chest_findings(make_nodule(1, 9.2), make_nodule(2, 7), make_nodule(4, 5), study_day=100)


def test_follow_up_feeds_the_new_growing_and_step_down_rules():
    advice = compute_chest_advice(CURRENT, create_review(prior_category=LungRadsCategory.C4A), PRIOR)
    assert [change.status for change in advice.follow_up.changes] == ["stable", "growing", "new", "gone"]
    assert [nodule.lung_rads.code for nodule in advice.nodules] == ["3", "4A", "3"]
    assert advice.get_nodule_advice(2).change.volume.doubling_days == pytest.approx(68.7, abs=0.1)
    assert "compared with the prior" in advice.get_nodule_advice(2).assumed.lung_rads_assumes


def test_a_nodule_is_not_gone_from_a_scan_that_nobody_searched():
    unsearched, prior = (
        make_chest_findings(make_nodule(1, 9), study_day=100, searched=False),
        make_prior(make_chest_findings(make_nodule(1, 9), make_nodule(2, 9))),
    )
    for confirmed, status in ((False, "not looked for"), (True, "gone")):
        advice = compute_chest_advice(unsearched, replace(SCREENING, confirmed=confirmed), prior)
        assert [change.status for change in advice.follow_up.changes] == ["stable", status]


def test_the_impression_doubts_a_new_nodule_until_the_prior_scan_has_been_read():
    current, unsearched = (
        make_chest_findings(make_nodule(1, 9), make_nodule(2, 9), study_day=100),
        make_chest_findings(make_nodule(1, 9), searched=False),
    )
    for confirmed in (False, True):
        advice = compute_chest_advice(
            current, SCREENING, make_prior(unsearched, review=ChestReview(confirmed=confirmed))
        )
        assert ("may have been there" in format_chest_impression(current, SCREENING, advice)) is not confirmed


def test_the_impression_shows_the_solid_part_that_each_rule_quotes():
    solid = LesionAxes(make_axes(9.2).long, make_axes(5).short)
    findings = make_chest_findings(make_nodule(1, 14, density=Density.PART_SOLID, solid_axes=solid))
    advice = compute_chest_advice(findings, INCIDENTAL)
    assert "solid part 9.2 x 5.0 mm" in format_chest_impression(findings, INCIDENTAL, advice)
    assert "solid part 9 mm long" in advice.fleischner.rule
    assert "mean diameter 14.0 mm, of the solid part 7.1 mm" in compute_chest_advice(findings, SCREENING).lung_rads.rule
    typed = create_review(solid_part_mm=4)
    assert "solid part 4.0 mm" in format_chest_impression(findings, typed, compute_chest_advice(findings, typed))


def test_nothing_steps_down_without_a_prior_category_or_without_dates():
    uncategorised = compute_chest_advice(CURRENT, SCREENING, PRIOR).get_nodule_advice(1)
    assert uncategorised.lung_rads.code == "4A"
    assert contains_text(uncategorised.notes, "prior category")
    review, anonymised = (
        create_review(prior_category=LungRadsCategory.C4A),
        make_chest_findings(make_nodule(1, 9), study_day=0),
    )
    advice = compute_chest_advice(anonymised, review, PRIOR)
    assert advice.lung_rads.code == "4A"
    assert advice.missing == (DATES_MISSING_NOTE,)
    dated = replace(review, comparison=FollowUpSettings(date(2025, 4, 1), date(2025, 1, 1)))
    assert compute_chest_advice(anonymised, dated, PRIOR).lung_rads.code == "3"


def test_a_change_of_slice_thickness_gives_a_note():
    assert not contains_text(compute_chest_advice(CURRENT, SCREENING, PRIOR).notes, "that alone")
    assert contains_text(
        compute_chest_advice(make_chest_findings(study_day=9, thickness_mm=2), SCREENING, PRIOR).notes, "that alone"
    )


def test_swapped_scans_are_not_compared():
    advice = compute_chest_advice(PRIOR.findings, SCREENING, make_prior(CURRENT))
    assert advice.follow_up is None
    assert advice.missing == (DATES_REVERSED_NOTE,)


def test_a_corrected_match_changes_the_category_and_is_recorded():
    advice = compute_chest_advice(
        CURRENT, replace(SCREENING, comparison=FollowUpSettings(corrections=(MatchCorrection(4, 3),))), PRIOR
    )
    assert advice.get_nodule_advice(4).change.status == "smaller"
    assert advice.get_nodule_advice(4).lung_rads.code == "2"
    assert contains_text(advice.reader_changes, "matched to 3 of the prior scan")


def test_a_nodule_outside_the_prior_scan_is_judged_as_at_baseline():
    advice = compute_chest_advice(
        make_chest_findings(make_nodule(1, 9, (0, 0, 120)), study_day=100),
        SCREENING,
        make_prior(make_chest_findings(study_day=0), make_alignment(prior_height_mm=200)),
    )
    assert advice.lung_rads.code == "4A"
    assert contains_text(advice.get_nodule_advice(1).notes, "outside the other scan")


def test_a_nodule_that_once_scored_below_the_threshold_is_neither_new_nor_gone():
    low_score_nodules = [make_nodule(label, 9, detection_score=0.2) for label in (1, 2, 3)]
    prior = make_prior(make_chest_findings(low_score_nodules[0], make_nodule(2, 9), low_score_nodules[2], study_day=0))
    advice = compute_chest_advice(
        make_chest_findings(make_nodule(1, 9), low_score_nodules[1], study_day=100), SCREENING, prior
    )
    assert [change.status for change in advice.follow_up.changes] == ["stable", "stable"]
    assert contains_text(advice.notes, "Candidate 2 is below the threshold")


def test_a_nodule_truncated_by_the_scan_has_no_volume_change_and_does_not_step_down():
    findings = make_chest_findings(make_nodule(1, 8, possibly_truncated=True), study_day=100)
    nodule_advice = compute_chest_advice(
        findings, create_review(prior_category=LungRadsCategory.C4A), PRIOR
    ).get_nodule_advice(1)
    assert nodule_advice.change.volume is None
    assert nodule_advice.lung_rads.code == "4A"


def test_overriding_density_on_one_scan_does_not_invent_a_new_solid_part():
    glass = make_nodule(1, 5, density=Density.GROUND_GLASS)
    advice = compute_chest_advice(
        make_chest_findings(glass, study_day=365),
        create_review(density=Density.SOLID),
        make_prior(make_chest_findings(glass, study_day=0)),
    )
    assert advice.lung_rads.code == "2"


def test_volume_growth_that_lung_rads_does_not_count_gives_a_note():
    advice = compute_chest_advice(
        make_chest_findings(make_nodule(3, 7.2), study_day=180),
        create_review(label=3, prior_category=LungRadsCategory.C3),
        PRIOR,
    )
    assert advice.lung_rads.code == "2"
    assert contains_text(advice.get_nodule_advice(3).notes, "The volume has grown")


def create_part_solid_findings(solid_mm, day):
    return make_chest_findings(
        make_nodule(1, 14, density=Density.PART_SOLID, solid_axes=make_axes(solid_mm)), study_day=day
    )


def test_a_nodule_whose_solid_part_grows_is_not_called_stable():
    current = create_part_solid_findings(7, 180)
    advice = compute_chest_advice(current, SCREENING, make_prior(create_part_solid_findings(3, 0)))
    assert advice.lung_rads.code == "4B"
    assert advice.get_nodule_advice(1).change.status == "growing"
    assert "stable" not in format_chest_impression(current, SCREENING, advice)


def test_a_nodule_that_fleischner_finds_growing_is_not_called_stable():
    longer = LesionAxes(make_axes(5.5).long, make_axes(3).short)
    current = make_chest_findings(make_nodule(1, 14, density=Density.PART_SOLID, solid_axes=longer), study_day=180)
    prior = make_prior(create_part_solid_findings(3, 0))
    advice = compute_chest_advice(current, INCIDENTAL, prior)
    assert advice.fleischner.management == FleischnerAction.SUSPICIOUS_SOLID_PART
    assert advice.get_nodule_advice(1).change.status == "growing"
    assert compute_chest_advice(current, SCREENING, prior).get_nodule_advice(1).change.status == "stable"


def test_an_override_on_one_scan_only_gives_a_note():
    prior, current = make_prior(create_part_solid_findings(3, 0)), create_part_solid_findings(3, 180)
    assert contains_text(
        compute_chest_advice(current, create_review(solid_part_mm=5), prior).get_nodule_advice(1).notes,
        "Only one scan's solid part",
    )
    assert contains_text(
        compute_chest_advice(current, create_review(density=Density.SOLID), prior).get_nodule_advice(1).notes,
        "taken to be solid too",
    )
    both = compute_chest_advice(
        current, create_review(solid_part_mm=5), replace(prior, review=create_review(solid_part_mm=5))
    )
    assert not contains_text(both.get_nodule_advice(1).notes, "Only one")


def test_a_cyst_that_becomes_multilocular_does_not_step_down():
    current, review = (
        make_chest_findings(make_nodule(1, 25), study_day=100),
        create_review(cyst=Cyst.MULTILOCULAR, prior_category=LungRadsCategory.C4A),
    )
    for before, category in ((Cyst.THICK_WALLED, "4A"), (Cyst.MULTILOCULAR, "3")):
        prior = make_prior(make_chest_findings(make_nodule(1, 25), study_day=0), review=create_review(cyst=before))
        assert compute_chest_advice(current, review, prior).lung_rads.code == category
    unread = compute_chest_advice(current, review, replace(prior, review=SCREENING))
    assert contains_text(unread.get_nodule_advice(1).notes, "has only now become")
    stable_review = create_review(cyst=Cyst.THICK_WALLED, prior_category=LungRadsCategory.C3)
    prior = replace(prior, review=create_review(cyst=Cyst.CYSTIC_PART_GROWING))
    assert (
        compute_chest_advice(
            make_chest_findings(make_nodule(1, 25), study_day=180), stable_review, prior
        ).lung_rads.code
        == "2"
    )


def test_a_nodule_proven_benign_gets_neither_a_biopsy_nor_a_risk_of_cancer():
    review = create_review(replace(INCIDENTAL, patient=WOMAN), lobe=Lobe.LEFT_UPPER, proven_benign=True)
    advice = compute_chest_advice(make_chest_findings(make_nodule(1, 20), make_nodule(2, 7)), review)
    assert advice.get_nodule_advice(1).fleischner.management == FleischnerAction.NONE
    assert advice.get_nodule_advice(1).brock.probability is None
    assert advice.fleischner.management == FleischnerAction.SOLID_HIGH_RISK


def test_a_nodule_of_unknown_size_never_clears_the_exam():
    truncated = make_chest_findings(make_nodule(1, 5, possibly_truncated=True), searched=False)
    assert compute_chest_advice(truncated, SCREENING).lung_rads.code == "0"
    assert compute_chest_advice(truncated, replace(SCREENING, lungs_fully_covered=True)).lung_rads.code == "2"
    incidental = compute_chest_advice(truncated, replace(INCIDENTAL, patient=replace(WOMAN, risk=Risk.LOW)))
    assert incidental.fleischner is None
    assert contains_text(incidental.notes, "may be larger")


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"location": NoduleLocation.PROXIMAL_AIRWAY}, "proximal airway"),
        ({"location": NoduleLocation.JUXTAPLEURAL}, "lymph node"),
        ({"cyst": Cyst.THICK_WALLED}, "atypical cyst"),
        ({"proven_benign": True}, "proven benign"),
    ],
)
def test_the_impression_names_what_decides_in_place_of_size(fields, text):
    findings, review = make_chest_findings(make_nodule(1, 9)), create_review(**fields)
    assert text in format_chest_impression(findings, review, compute_chest_advice(findings, review))


def test_the_impression_gives_each_schedule_with_its_nodule():
    findings = make_chest_findings(
        make_nodule(1, 7),
        make_nodule(2, 7, density=Density.GROUND_GLASS),
        make_nodule(3, 7, density=Density.GROUND_GLASS),
    )
    review = create_review(replace(INCIDENTAL, patient=WOMAN), 3, accepted=False)
    expected = (
        f"Fleischner 2017: Nodule 2: {FleischnerAction.GROUND_GLASS} Nodule 1: {FleischnerAction.SOLID_HIGH_RISK}"
    )
    assert format_chest_impression(findings, review, compute_chest_advice(findings, review)).endswith(expected)
    management = compute_chest_advice(findings, INCIDENTAL).fleischner.management
    assert management.startswith("Nodules 2, 3: CT at 3-6 months")
    assert "every 2 years until 5 years" in management
    assert contains_text(compute_chest_advice(findings, INCIDENTAL).missing, "low or high")


def test_small_ground_glass_has_no_t_category():
    findings, review = (
        make_chest_findings(make_nodule(1, 4, density=Density.GROUND_GLASS)),
        create_review(suspected_cancer=True),
    )
    advice = compute_chest_advice(findings, review)
    assert advice.get_nodule_advice(1).t_category.category is None
    assert advice.get_nodule_advice(1).assumed.t_category is None
    assert "suspected cancer, no T category by size at 4 mm" in format_chest_impression(findings, review, advice)


@pytest.mark.parametrize(
    ("size_mm", "review", "expected"),
    [
        (10.46, create_review(suspected_cancer=True), "at least T1a by size at 10 mm (rounded from 10.46)"),
        (8.46, INCIDENTAL, "mean diameter 8 mm (rounded from 8.46)"),
        (30.6, INCIDENTAL, "Mass 1: solid, long axis 31 mm"),
        (7.96, SCREENING, "mean diameter 8.0 mm"),
    ],
)
def test_the_impression_prints_the_size_that_the_rule_used(size_mm, review, expected):
    findings = make_chest_findings(make_nodule(1, size_mm))
    assert expected in format_chest_impression(findings, review, compute_chest_advice(findings, review))


def test_review_prior_and_advice_round_trip_through_json():
    review = create_review(
        replace(SCREENING, patient=WOMAN, comparison=FollowUpSettings(date(2025, 1, 1))), lobe=Lobe.LEFT_UPPER
    )
    advice = compute_chest_advice(CURRENT, review, PRIOR)
    for value, value_type in ((review, ChestReview), (advice, ChestAdvice), (PRIOR.alignment, type(PRIOR.alignment))):
        assert msgspec.json.decode(msgspec.json.encode(value), type=value_type) == value
