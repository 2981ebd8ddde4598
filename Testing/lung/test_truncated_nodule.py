"""Truncation by the field of view never weakens a nodule's category or advice."""

from itertools import product

import pytest

from lesioncad.guidelines.fleischner import FleischnerAction, Risk
from lesioncad.guidelines.lung_rads import LungRadsCategory
from lesioncad.guidelines.nodule import Calcification, Density, NoduleLocation
from lesioncad.lung.advice.exam import compute_chest_advice
from lesioncad.lung.review import ChestReview, NoduleReview, Patient, Setting
from Testing.helpers.findings import make_axes, make_chest_findings, make_nodule, make_prior

SIZES_MM = (3, 7, 9, 16, 32)


def compute_advice(setting, size_mm, prior_size_mm, truncated_scans=(), density=Density.SOLID, **review_fields):
    current, prior = (
        make_chest_findings(
            make_nodule(
                1, mm, density=density, solid_axes=make_axes(mm / 2), possibly_truncated=scan in truncated_scans
            ),
            study_day=day,
        )
        for scan, mm, day in (("current", size_mm, 200), ("prior", prior_size_mm, 0))
    )
    review = ChestReview(setting, Patient(risk=Risk.LOW), {1: NoduleReview(**review_fields)})
    return compute_chest_advice(current, review, make_prior(prior)).get_nodule_advice(1)


def list_untruncated_sizes_mm(size_mm, prior_size_mm, truncated_scans):
    """Return the measured size and, if the current scan may hide part of the nodule, the prior size."""
    return [size_mm, max(size_mm, prior_size_mm)] if "current" in truncated_scans else [size_mm]


@pytest.mark.parametrize("truncated_scans", [("current",), ("prior",), ("current", "prior")])
@pytest.mark.parametrize("density", Density)
def test_truncation_never_lowers_the_lung_rads_category(density, truncated_scans):
    locations = NoduleLocation.PARENCHYMAL, NoduleLocation.PROXIMAL_AIRWAY
    for size_mm, prior_size_mm, category, location in product(SIZES_MM, SIZES_MM, (None, "2", "4A", "4B"), locations):
        fields = {"prior_category": category and LungRadsCategory(category), "location": location}
        actual = compute_advice(Setting.SCREENING, size_mm, prior_size_mm, truncated_scans, density, **fields)
        assert actual.lung_rads.category >= (category or "")
        for whole_mm in list_untruncated_sizes_mm(size_mm, prior_size_mm, truncated_scans):
            untruncated = compute_advice(Setting.SCREENING, whole_mm, prior_size_mm, (), density, **fields)
            assert actual.lung_rads.category >= untruncated.lung_rads.category


@pytest.mark.parametrize("truncated_scans", [("current",), ("prior",), ("current", "prior")])
@pytest.mark.parametrize("density", Density)
def test_truncation_never_weakens_the_fleischner_advice(density, truncated_scans):
    for size_mm, prior_size_mm in product(SIZES_MM, SIZES_MM):
        actual = compute_advice(Setting.INCIDENTAL, size_mm, prior_size_mm, truncated_scans, density)
        for whole_mm in list_untruncated_sizes_mm(size_mm, prior_size_mm, truncated_scans):
            untruncated = compute_advice(Setting.INCIDENTAL, whole_mm, prior_size_mm, (), density)
            assert actual.fleischner.severity_ranks >= untruncated.fleischner.severity_ranks


def test_visible_part_that_exceeds_the_prior_size_is_growing():
    advice = compute_advice(Setting.SCREENING, 9, 7, ["current"])
    assert advice.lung_rads.code == "4B"
    assert advice.change.status == "growing"
    assert advice.change.volume is None


def test_growth_from_a_truncated_prior_is_qualified():
    advice = compute_advice(Setting.SCREENING, 9, 7, ["prior"])
    assert advice.change.status == "in both scans"
    assert any("may not be real" in note for note in advice.notes)


def test_rule_states_that_the_prior_size_was_used():
    recommendation = compute_advice(Setting.INCIDENTAL, 4, 12, ["current"]).fleischner
    assert recommendation.management == FleischnerAction.LARGE_SOLID
    assert "taken at its size in the prior scan" in recommendation.rule


def test_prior_category_applies_without_a_prior_scan():
    findings = make_chest_findings(make_nodule(1, 5, possibly_truncated=True))
    review = ChestReview(Setting.SCREENING, nodules={1: NoduleReview(prior_category=LungRadsCategory.C4B)})
    assert compute_chest_advice(findings, review).lung_rads.code == "4B"


def test_benign_calcification_overrides_the_prior_size():
    fields = {"calcification": Calcification.BENIGN}
    assert compute_advice(Setting.SCREENING, 4, 16, ["current"], **fields).lung_rads.code == "1"
    assert (
        compute_advice(Setting.INCIDENTAL, 4, 16, ["current"], **fields).fleischner.management == FleischnerAction.NONE
    )
