import numpy as np
import pytest

from lesioncad.guidelines.fleischner import (
    FleischnerAction,
    Risk,
    recommend_exam_management,
    recommend_nodule_management,
)
from lesioncad.guidelines.lung_rads import assess_nodule
from lesioncad.guidelines.nodule import Calcification, Density, NoduleAppearance, NoduleLocation
from Testing.helpers.findings import make_appearance

PART, GLASS = Density.PART_SOLID, Density.GROUND_GLASS


def get_exam_action(*nodules, risk=Risk.LOW, priors=None):
    return recommend_exam_management(dict(enumerate(recommend_nodule_management(nodules, risk, priors)))).if_high_risk


@pytest.mark.parametrize(
    ("make", "risk", "bound_mm", "below", "reached"),
    [
        (lambda mm: [make_appearance(mm)], Risk.LOW, 5.5, FleischnerAction.NONE, FleischnerAction.SOLID_LOW_RISK),
        (lambda mm: [make_appearance(mm)], Risk.HIGH, 5.5, FleischnerAction.OPTIONAL, FleischnerAction.SOLID_HIGH_RISK),
        (
            lambda mm: [make_appearance(mm)],
            Risk.LOW,
            8.5,
            FleischnerAction.SOLID_LOW_RISK,
            FleischnerAction.LARGE_SOLID,
        ),
        (lambda mm: [make_appearance(mm)], Risk.HIGH, 30.5, FleischnerAction.LARGE_SOLID, FleischnerAction.MASS),
        (
            lambda mm: [make_appearance(mm), make_appearance(4)],
            Risk.LOW,
            5.5,
            FleischnerAction.NONE,
            FleischnerAction.SOLIDS_LOW_RISK,
        ),
        (
            lambda mm: [make_appearance(mm), make_appearance(4)],
            Risk.HIGH,
            5.5,
            FleischnerAction.OPTIONAL,
            FleischnerAction.SOLIDS_HIGH_RISK,
        ),
        (
            lambda mm: [make_appearance(mm), make_appearance(4)],
            Risk.HIGH,
            8.5,
            FleischnerAction.SOLIDS_HIGH_RISK,
            FleischnerAction.LARGE_SOLID,
        ),
        (lambda mm: [make_appearance(mm, GLASS)], Risk.HIGH, 5.5, FleischnerAction.NONE, FleischnerAction.GROUND_GLASS),
        (lambda mm: [make_appearance(mm, PART, 3)], Risk.HIGH, 5.5, FleischnerAction.NONE, FleischnerAction.PART_SOLID),
        (
            lambda mm: [make_appearance(20, PART, mm)],
            Risk.LOW,
            5.5,
            FleischnerAction.PART_SOLID,
            FleischnerAction.LARGE_SOLID_PART,
        ),
        (
            lambda mm: [make_appearance(20, PART, mm)],
            Risk.LOW,
            8.5,
            FleischnerAction.LARGE_SOLID_PART,
            FleischnerAction.SUSPICIOUS_SOLID_PART,
        ),
        (
            lambda mm: [make_appearance(mm, GLASS)] * 2,
            Risk.LOW,
            5.5,
            FleischnerAction.SMALL_SUBSOLIDS,
            FleischnerAction.SUBSOLIDS,
        ),
    ],
)
def test_both_sides_of_each_threshold_in_whole_millimetres(make, risk, bound_mm, below, reached):
    assert get_exam_action(*make(bound_mm - 0.01), risk=risk) is below
    assert get_exam_action(*make(bound_mm), risk=risk) is reached


def test_each_guideline_rounds_in_its_own_way():
    assert assess_nodule(make_appearance(8.4)).category == "4A"
    assert get_exam_action(make_appearance(8.4)) == FleischnerAction.SOLID_LOW_RISK


def test_a_solid_part_is_measured_by_its_long_axis():
    assert get_exam_action(NoduleAppearance(20, 20, PART, (9, 4))) is FleischnerAction.SUSPICIOUS_SOLID_PART


def test_an_unknown_risk_gives_both_schedules_where_they_differ():
    small, large = recommend_nodule_management([make_appearance(5), make_appearance(12)], None)
    assert small.management == "If low risk: No routine follow-up. If high risk: Optional CT at 12 months."
    assert large.management == FleischnerAction.LARGE_SOLID


def test_benign_nodules_need_nothing_and_do_not_make_another_one_multiple():
    benign = (
        make_appearance(12, calcification=Calcification.BENIGN),
        make_appearance(9, location=NoduleLocation.JUXTAPLEURAL),
    )
    assert get_exam_action(*benign) is FleischnerAction.NONE
    assert get_exam_action(make_appearance(7), *benign) is FleischnerAction.SOLID_LOW_RISK


def test_each_nodule_that_needs_a_ct_is_named_in_one_schedule():
    nodules = make_appearance(7), make_appearance(7, GLASS), make_appearance(14, PART, 4), make_appearance(3)
    exam = recommend_exam_management(dict(enumerate(recommend_nodule_management(nodules, Risk.HIGH), 1)))
    assert (
        exam.management == f"Nodules 2, 3: {FleischnerAction.PART_SOLID} Nodule 1: {FleischnerAction.SOLIDS_HIGH_RISK}"
    )


def test_airway_nodules_get_no_recommendation():
    assert recommend_nodule_management([make_appearance(7, location=NoduleLocation.PROXIMAL_AIRWAY)], Risk.LOW) == [
        None
    ]


@pytest.mark.parametrize(
    ("prior_mm", "current_mm", "expected"), [(5.4, 6.5, False), (5.5, 7.4, False), (5, 6.99, False), (5.1, 7.1, True)]
)
def test_growth_of_two_millimetres_is_tested_on_unrounded_sizes(prior_mm, current_mm, expected):
    assert (
        get_exam_action(make_appearance(current_mm), priors=[make_appearance(prior_mm)]) is FleischnerAction.GROWING
    ) is expected
    with_solid_part = get_exam_action(
        make_appearance(20, PART, current_mm), priors=[make_appearance(20, PART, prior_mm)]
    )
    assert (with_solid_part is FleischnerAction.SUSPICIOUS_SOLID_PART) is expected


@pytest.mark.parametrize("prior", [make_appearance(12, GLASS), make_appearance(12, PART, 2)])
def test_a_new_or_growing_solid_part_asks_for_tissue(prior):
    assert get_exam_action(make_appearance(12, PART, 4), priors=[prior]) is FleischnerAction.SUSPICIOUS_SOLID_PART


def test_neither_another_nodule_nor_a_larger_one_weakens_the_advice():
    rng = np.random.default_rng(0)
    for _ in range(500):
        risk, kinds, sizes_mm = [None, *Risk][rng.integers(3)], rng.integers(3, size=4), rng.uniform(2, 13, 4)

        def compute_severity_ranks(count, scale, risk=risk, kinds=kinds, sizes_mm=sizes_mm):
            nodules = [
                make_appearance(mm, list(Density)[k], mm / 2) for k, mm in zip(kinds, sizes_mm * scale, strict=True)
            ]
            exam = recommend_exam_management(dict(enumerate(recommend_nodule_management(nodules[:count], risk))))
            return np.array([exam.if_low_risk.severity_rank, exam.if_high_risk.severity_rank])

        assert (np.diff([compute_severity_ranks(count, 1) for count in range(5)], axis=0) >= 0).all()
        assert (np.diff([compute_severity_ranks(3, scale) for scale in (1, 1.1, 1.5, 3)], axis=0) >= 0).all()
