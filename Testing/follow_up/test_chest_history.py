"""Lung nodules over several visits."""

from dataclasses import replace

import pytest

from lesioncad.follow_up.matching import MatchCorrection
from lesioncad.follow_up.settings import FollowUpSettings
from lesioncad.guidelines.brock import Sex
from lesioncad.guidelines.bts import BtsAction
from lesioncad.guidelines.fleischner import FleischnerAction, Risk
from lesioncad.guidelines.nodule import Calcification, Density, Lobe
from lesioncad.lung.linking import build_inherited_review
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting
from Testing.helpers.findings import make_alignment, make_axes, make_chest_findings, make_nodule, make_prior
from Testing.helpers.visits import read_visit, read_visits

SITE_A, SITE_B, SITE_C = (-60.0, 0.0, 0.0), (60.0, 0.0, 0.0), (0.0, 60.0, 120.0)
PATIENT = Patient(60, Sex.MALE, False, False, Risk.HIGH, False, False)


def follow_nodule(sizes_mm_by_day, setting, **overrides):
    scans = [
        make_chest_findings(make_nodule(1, size_mm, **overrides), study_day=day)
        for day, size_mm in sizes_mm_by_day.items()
    ]
    return read_visits(scans, setting=setting, patient=PATIENT, nodules={1: NoduleReview(lobe=Lobe.LEFT_LOWER)})


@pytest.mark.parametrize(
    ("sizes_mm_by_day", "expected"),
    [
        ({0: 7, 762: 7}, ["3", "2"]),
        ({0: 9, 91: 9, 273: 9, 638: 9}, ["4A", "3", "2", "2"]),
        ({0: 7, 90: 7, 180: 7}, ["3", "3", "2"]),
        ({0: 4, 365: 6, 456: 6, 638: 6}, ["2", "4A", "3", "2"]),
        ({0: 3.5, 365: 4.5, 730: 5.5}, ["2", "2", "4B"]),
    ],
)
def test_lung_rads_follows_the_stored_categories(sizes_mm_by_day, expected):
    visits = follow_nodule(sizes_mm_by_day, Setting.SCREENING)
    assert [visit.advice.lung_rads.code for visit in visits] == expected
    assert [each.category for each in visits[-1].advice.history.lesions[0].measurements] == expected


@pytest.mark.parametrize(
    ("sizes_mm_by_day", "density", "expected"),
    [
        ({0: 7, 762: 7}, Density.SOLID, "SOLID_HIGH_RISK NONE"),
        ({0: 7, 60: 7, 270: 7, 640: 7}, Density.SOLID, "SOLID_HIGH_RISK SOLID_HIGH_RISK STABLE_SOLID_HIGH_RISK NONE"),
        ({0: 10, 91: 10, 560: 10, 730: 10}, Density.SOLID, "LARGE_SOLID STABLE_LARGE_SOLID STABLE_LARGE_SOLID NONE"),
        ({0: 6, 270: 7.1, 640: 8.2}, Density.SOLID, "SOLID_HIGH_RISK STABLE_SOLID_HIGH_RISK GROWING"),
        ({0: 6, 762: 7.5}, Density.SOLID, "SOLID_HIGH_RISK INDIVIDUAL"),
        ({0: 9, 270: 9, 1000: 9, 1830: 9}, Density.GROUND_GLASS, "GROUND_GLASS" + 2 * " STABLE_GROUND_GLASS" + " NONE"),
    ],
)
def test_fleischner_counts_from_the_first_scan(sizes_mm_by_day, density, expected):
    visits = follow_nodule(sizes_mm_by_day, Setting.INCIDENTAL, density=density)
    assert [visit.advice.fleischner.if_high_risk.name for visit in visits] == expected.split()


def test_solid_part_of_7_mm_is_highly_suspicious_once_persistent():
    first, second = follow_nodule(
        {0: 14, 182: 14}, Setting.INCIDENTAL, density=Density.PART_SOLID, solid_axes=make_axes(7)
    )
    assert first.advice.fleischner.if_high_risk is FleischnerAction.LARGE_SOLID_PART
    assert "A persistent solid part of 6 mm or more is highly suspicious" in second.impression


def test_bts_compares_with_the_first_scan():
    visits = follow_nodule({0: 6, 91: 6.2, 365: 7, 730: 9.5}, Setting.BTS)
    expected = [BtsAction.CT_3_MONTHS, BtsAction.CT_12_MONTHS, BtsAction.BIOPSY_OR_CT, BtsAction.WORK_UP]
    assert [visit.advice.bts.action for visit in visits] == expected
    assert visits[-1].impression.endswith("Recommendation: BTS 2015: Diagnostic work-up.")


def test_header_age_excludes_fleischner():
    findings = make_chest_findings(make_nodule(1, 7))
    findings = replace(findings, study=replace(findings.study, patient_age_years=29.0, patient_sex="F"))
    visit = read_visit(findings, setting=Setting.INCIDENTAL)
    assert (visit.review.patient.age_years, visit.review.patient.sex) == (29, Sex.FEMALE)
    assert visit.advice.fleischner is None
    assert "Fleischner 2017 does not apply" in visit.impression


def test_twenty_nodules_keep_numbers_and_inputs_over_four_visits():
    def create_scan(day, shift):
        centres = [make_nodule(label, 5).centre_lps_mm for label in range(1, 21)]
        nodules = [make_nodule((index + shift) % 20 + 1, 5, centre) for index, centre in enumerate(centres)]
        return make_chest_findings(*sorted(nodules, key=lambda nodule: nodule.label), study_day=day)

    reviews = {label: NoduleReview(lobe=list(Lobe)[label % 5], proven_benign=label == 7) for label in range(1, 21)}
    scans = [create_scan(365 * index, 3 * index) for index in range(4)]
    first, *_, last = read_visits(scans, setting=Setting.SCREENING, patient=PATIENT, nodules=reviews)
    assert last.findings.nodules == first.findings.nodules
    assert {
        label: replace(each, accepted=None, prior_category=None) for label, each in last.review.nodules.items()
    } == reviews
    assert (last.review.setting, last.review.patient) == (Setting.SCREENING, replace(PATIENT, age_years=63))
    assert last.advice.missing == ()
    assert {(len(lesion.measurements), lesion.first_visit_index) for lesion in last.advice.history.lesions} == {(4, 0)}


def test_rejections_last_until_the_candidate_doubles():
    def create_scan(day, *sizes_mm):
        sites = zip(sizes_mm, (SITE_A, SITE_B, SITE_C), strict=False)
        candidates = [make_nodule(label, *site, detection_score=0.9) for label, site in enumerate(sites, 2)]
        return make_chest_findings(make_nodule(1, 5), *candidates, study_day=day)

    scans = [create_scan(0, 5, 5, 5), create_scan(365, 5, 5, 5), create_scan(730), create_scan(1095, 5.5, 5, 7)]
    rejections = dict.fromkeys((2, 3, 4), NoduleReview(accepted=False))
    visits = read_visits(scans, setting=Setting.SCREENING, nodules=rejections)
    assert [visit.advice.lung_rads.code for visit in visits] == ["2", "2", "2", "4A"]
    assert "new" not in visits[1].impression
    assert [nodule.centre_lps_mm for nodule in visits[3].review.get_reported_nodules(visits[3].findings)][1:] == [
        SITE_C
    ]


def test_number_is_not_reused_and_survives_a_scan_that_omits_the_nodule():
    def create_scan(day, *sites):
        return make_chest_findings(*(make_nodule(label, 7, site) for label, site in enumerate(sites, 1)), study_day=day)

    first = read_visit(create_scan(0, SITE_A, SITE_C), setting=Setting.INCIDENTAL, patient=PATIENT)
    second = read_visit(create_scan(200, SITE_B), first, make_alignment(height_mm=100))
    third = read_visit(create_scan(760, SITE_C, SITE_B), second, make_alignment(prior_height_mm=100))
    assert {nodule.label: nodule.centre_lps_mm for nodule in third.findings.nodules} == {2: SITE_C, 3: SITE_B}
    assert [lesion.is_resolved for lesion in third.advice.history.lesions] == [True, False, False]
    assert "stable for 760 days" in third.advice.get_nodule_advice(2).fleischner.rule


@pytest.mark.parametrize("is_confirmed", [False, True])
def test_impression_names_the_prior_and_whether_it_was_read(is_confirmed):
    first = read_visit(make_chest_findings(make_nodule(1, 7), study_day=0), confirmed=is_confirmed)
    impression = read_visit(make_chest_findings(make_nodule(1, 9), study_day=100), first).impression
    assert "Compared with the CT of 2024-01-01, 100 days earlier." in impression
    assert "previously 7.0 x 7.0 mm" in impression
    assert ("No reader has confirmed the prior" in impression) is not is_confirmed


@pytest.mark.parametrize(("size_mm", "expected"), [(10.5, "1"), (14, "4B")])
def test_benign_calcification_is_not_inherited_by_a_growing_nodule(size_mm, expected):
    scans = [make_chest_findings(make_nodule(1, size), study_day=day) for day, size in ((0, 10), (365, size_mm))]
    reviews = {1: NoduleReview(calcification=Calcification.BENIGN)}
    assert read_visits(scans, setting=Setting.SCREENING, nodules=reviews)[-1].advice.lung_rads.code == expected


@pytest.mark.parametrize(("size_mm", "expected"), [(11.4, "1"), (12.4, "4B")])
def test_rejection_ends_at_growth_by_diameter_below_a_doubling(size_mm, expected):
    scans = [
        make_chest_findings(make_nodule(1, size, detection_score=0.9), study_day=day)
        for day, size in ((0, 10), (365, size_mm))
    ]
    visits = read_visits(scans, setting=Setting.SCREENING, nodules={1: NoduleReview(accepted=False)})
    assert visits[-1].advice.lung_rads.code == expected


@pytest.mark.parametrize(
    ("setting", "sizes_mm", "expected"),
    [
        (Setting.SCREENING, (6, 8.5, 10.1), "Lung-RADS 4B"),
        (Setting.INCIDENTAL, (20, 25, 27.1), FleischnerAction.GROWING_LARGE_SOLID),
    ],
)
def test_inconclusive_increase_does_not_weaken_the_advice_for_earlier_growth(setting, sizes_mm, expected):
    scans = [
        make_chest_findings(make_nodule(1, size_mm), study_day=180 * index, thickness_mm=5)
        for index, size_mm in enumerate(sizes_mm)
    ]
    *_, second, third = read_visits(scans, setting=setting, patient=PATIENT)
    assert third.advice.follow_up.changes[0].is_inconclusive
    assert expected in second.impression
    assert expected in third.impression


def test_bts_does_not_discharge_a_nodule_that_grows_back_to_its_first_volume():
    visits = follow_nodule({0: 7.5, 91: 5.5, 365: 7.5}, Setting.BTS)
    assert visits[-1].advice.bts.action is BtsAction.INDIVIDUAL


def test_bts_does_not_favour_resection_within_the_measurement_error():
    visits = follow_nodule({0: 24, 91: 26.1}, Setting.BTS, density=Density.GROUND_GLASS)
    assert visits[-1].advice.follow_up.changes[0].is_inconclusive
    assert visits[-1].advice.bts.action is BtsAction.INDIVIDUAL


@pytest.mark.parametrize(("is_confirmed", "expected"), [(False, "1 not detected"), (True, "1 resolved")])
def test_nodule_is_called_resolved_only_in_a_confirmed_reading(is_confirmed, expected):
    first = read_visit(make_chest_findings(make_nodule(1, 7), study_day=0))
    assert expected in read_visit(make_chest_findings(study_day=100), first, confirmed=is_confirmed).impression


def test_weak_candidate_that_the_reader_marks_new_is_reported():
    findings = make_chest_findings(make_nodule(1, 7, detection_score=0.1))
    review = ChestReview(comparison=FollowUpSettings(corrections=(MatchCorrection(1, None),)))
    prior = make_prior(make_chest_findings(make_nodule(1, 7)))
    assert build_inherited_review(findings, review, prior).nodules == {1: NoduleReview(accepted=True)}


def test_proven_benign_is_removed_by_slow_growth():
    visits = [
        read_visit(make_chest_findings(make_nodule(1, 16), study_day=0), nodules={1: NoduleReview(proven_benign=True)})
    ]
    for day, size_mm in ((365, 17), (730, 18)):
        visits.append(read_visit(make_chest_findings(make_nodule(1, size_mm), study_day=day), visits[-1]))
    assert [visit.review.get_lesion_review(1).proven_benign for visit in visits] == [True, True, False]
