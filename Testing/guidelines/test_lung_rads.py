from dataclasses import replace

import numpy as np
import pytest

from lesioncad.guidelines.lung_rads import (
    IncompleteReason,
    LungRadsCategory,
    ScreeningHistory,
    assess_exam,
    assess_nodule,
)
from lesioncad.guidelines.nodule import Calcification, Cyst, Density, NoduleAppearance, NoduleLocation
from Testing.helpers.findings import make_appearance

PART, GLASS = Density.PART_SOLID, Density.GROUND_GLASS
BASELINE, NEW = ScreeningHistory(), ScreeningHistory(is_new=True)


def create_history(prior, category=None, days=365):
    return ScreeningHistory(prior=prior, prior_category=category and LungRadsCategory(category), interval_days=days)


@pytest.mark.parametrize(
    ("make", "history", "bound_mm", "below", "reached"),
    [
        (make_appearance, BASELINE, 6, "2", "3"),
        (make_appearance, BASELINE, 8, "3", "4A"),
        (make_appearance, BASELINE, 15, "4A", "4B"),
        (make_appearance, NEW, 4, "2", "3"),
        (make_appearance, NEW, 6, "3", "4A"),
        (make_appearance, NEW, 8, "4A", "4B"),
        (make_appearance, create_history(make_appearance(4)), 8, "4A", "4B"),
        (lambda mm: make_appearance(mm, PART, 3), BASELINE, 6, "2", "3"),
        (lambda mm: make_appearance(20, PART, mm), BASELINE, 6, "3", "4A"),
        (lambda mm: make_appearance(20, PART, mm), BASELINE, 8, "4A", "4B"),
        (lambda mm: make_appearance(mm, PART, 3), NEW, 6, "3", "4A"),
        (lambda mm: make_appearance(20, PART, mm), NEW, 4, "4A", "4B"),
        (lambda mm: make_appearance(20, PART, mm), create_history(make_appearance(20, PART, 2)), 4, "4A", "4B"),
        (lambda mm: make_appearance(20, PART, mm), create_history(make_appearance(20, GLASS)), 4, "4A", "4B"),
        (lambda mm: make_appearance(mm, GLASS), BASELINE, 30, "2", "3"),
        (lambda mm: make_appearance(mm, GLASS), NEW, 30, "2", "3"),
        (lambda mm: make_appearance(mm, GLASS), create_history(make_appearance(20, GLASS)), 30, "2", "3"),
        (lambda mm: make_appearance(mm, location=NoduleLocation.JUXTAPLEURAL), BASELINE, 10, "2", "4A"),
        (lambda mm: make_appearance(mm, location=NoduleLocation.JUXTAPLEURAL), NEW, 10, "2", "4B"),
    ],
)
def test_both_sides_of_each_threshold_at_a_tenth_of_a_millimetre(make, history, bound_mm, below, reached):
    assert assess_nodule(make(bound_mm - 0.051), history).category == below
    assert assess_nodule(make(bound_mm - 0.05), history).category == reached


def test_size_is_the_mean_of_both_axes_and_the_rule_prints_it():
    assert (
        assess_nodule(NoduleAppearance(9.0, 6.8)).rule == "Solid, mean diameter 7.9 mm, at baseline: 6 to under 8 mm."
    )


def test_exactly_one_and_a_half_millimetres_is_not_growth():
    history = create_history(make_appearance(4.1), "2")
    assert assess_nodule(make_appearance(5.6), history).category == "2"
    assert assess_nodule(make_appearance(5.7), history).category == "4A"


def test_crossing_a_threshold_reclassifies_without_growth():
    assert assess_nodule(make_appearance(6.1), create_history(make_appearance(5.8), "2")).category == "3"
    assert assess_nodule(make_appearance(8.0), create_history(make_appearance(7.9), "3")).category == "4A"


@pytest.mark.parametrize(
    ("before", "days", "now"),
    [
        ("3", 150, "2"),
        ("3", 149, "3"),
        ("4A", 75, "3"),
        ("4A", 74, "4A"),
        ("4A", None, "4A"),
        ("4A", 800, "3"),
        ("2", 365, "2"),
        ("4B", 365, "4B"),
        ("4X", 365, "4B"),
        ("0", 365, "4A"),
        (None, 365, "4A"),
    ],
)
def test_a_stable_nodule_steps_down_once_its_interval_has_passed(before, days, now):
    assert assess_nodule(make_appearance(9), create_history(make_appearance(9.2), before, days)).category == now


def test_only_proof_steps_4b_down():
    assert (
        assess_nodule(
            make_appearance(20), replace(create_history(make_appearance(20), "4B"), proven_benign=True)
        ).category
        == "2"
    )


def test_a_part_solid_nodule_that_grows_around_a_stable_core_does_not_step_down():
    assert (
        assess_nodule(make_appearance(14, PART, 4), create_history(make_appearance(11, PART, 4), "3")).category == "3"
    )


def test_slow_growth_is_4b_unless_the_nodule_is_ground_glass():
    slow = ScreeningHistory(slow_growth=True)
    assert [assess_nodule(item, slow).category for item in (make_appearance(7), make_appearance(35, GLASS))] == [
        "4B",
        "2",
    ]


def test_large_ground_glass_that_is_stable_for_six_months_is_2_without_a_prior_category():
    glass = make_appearance(35, GLASS)
    assert [
        assess_nodule(glass, ScreeningHistory(prior=glass, interval_days=days)).category for days in (149, 150)
    ] == ["3", "2"]


def test_ground_glass_that_takes_years_to_grow_is_slow():
    prior = make_appearance(31, GLASS)
    assert [
        assess_nodule(make_appearance(33, GLASS), create_history(prior, "2", days)).category for days in (365, 730)
    ] == [
        "3",
        "2",
    ]


def test_ground_glass_that_grows_slowly_is_not_called_stable():
    rule = assess_nodule(make_appearance(14, GLASS), create_history(make_appearance(10, GLASS), days=1200)).rule
    assert "growing slowly" in rule
    assert "stable" not in rule


def test_a_juxtapleural_nodule_is_benign_only_while_it_is_solid_and_does_not_grow():
    node = make_appearance(9, location=NoduleLocation.JUXTAPLEURAL)
    assert assess_nodule(node, create_history(node, "4A", 10)).category == "2"
    assert assess_nodule(node, create_history(replace(node, long_axis_mm=5))).category == "4B"
    assert assess_nodule(replace(node, density=PART)).category == "3"


def test_airway_nodules_are_classified_by_their_level_and_never_step_down():
    proximal = make_appearance(4, location=NoduleLocation.PROXIMAL_AIRWAY)
    assert assess_nodule(make_appearance(9, location=NoduleLocation.SUBSEGMENTAL_AIRWAY)).category == "2"
    assert assess_nodule(proximal).category == "4A"
    assert assess_nodule(proximal, create_history(proximal, "4A", 90)).category == "4B"


def test_atypical_cysts_are_classified_by_their_kind():
    assert [assess_nodule(make_appearance(25, GLASS, cyst=kind)).category for kind in Cyst] == ["3", "4A", "4A", "4B"]
    cyst = make_appearance(25, cyst=Cyst.MULTILOCULAR)
    assert assess_nodule(cyst, create_history(cyst, "4A", 90)).category == "3"
    assert assess_nodule(cyst, create_history(make_appearance(20, cyst=Cyst.MULTILOCULAR), "4A", 90)).category == "4B"


@pytest.mark.parametrize(("size_mm", "expected"), [(5.5, "2"), (5.6, "4A"), (8, "4B"), (14, "4B")])
def test_a_growing_subsegmental_airway_nodule_is_classified_as_solid(size_mm, expected):
    prior, current = (make_appearance(mm, location=NoduleLocation.SUBSEGMENTAL_AIRWAY) for mm in (4, size_mm))
    assert assess_nodule(current, create_history(prior)).category == expected


@pytest.mark.parametrize(("prior_category", "expected"), [(None, "2"), ("3", "2"), ("4A", "3"), ("4B", "4B")])
def test_a_subsegmental_airway_nodule_that_stops_growing_steps_down_as_solid(prior_category, expected):
    airway = make_appearance(14, location=NoduleLocation.SUBSEGMENTAL_AIRWAY)
    assert assess_nodule(airway, create_history(airway, prior_category)).category == expected


@pytest.mark.parametrize("prior", [make_appearance(7, GLASS), make_appearance(7, PART, 3)])
def test_a_subsolid_nodule_that_becomes_wholly_solid_is_4b(prior):
    assert assess_nodule(make_appearance(7), create_history(prior)).category == "4B"


@pytest.mark.parametrize("prior", [None, make_appearance(25, GLASS, cyst=Cyst.THICK_WALLED)])
def test_a_growing_cyst_keeps_its_prior_category(prior):
    assert (
        assess_nodule(make_appearance(28, GLASS, cyst=Cyst.CYSTIC_PART_GROWING), create_history(prior, "4B")).category
        == "4B"
    )


def test_a_cavitary_nodule_is_classified_as_solid():
    assert [assess_nodule(make_appearance(mm, cyst=Cyst.THICK_WALLED)).category for mm in (7, 25)] == ["4A", "4B"]


@pytest.mark.parametrize("further_suspicion", [False, True])
@pytest.mark.parametrize(("solid_mm", "expected"), [(7.9, False), (8, True)])
def test_pet_is_offered_for_4b_and_4x_from_8_mm_of_solid_size(solid_mm, expected, further_suspicion):
    assessment = assess_nodule(make_appearance(20, PART, solid_mm), NEW, further_suspicion=further_suspicion)
    assert assessment.category >= "4B"
    assert ("PET" in assessment.management) is expected


def test_only_a_benign_pattern_of_calcium_gives_category_1():
    assert [assess_nodule(make_appearance(20, calcification=item)).category for item in Calcification] == [
        "4B",
        "1",
        "4B",
    ]


def test_4x_is_reached_from_3_and_4_only():
    assert [assess_nodule(make_appearance(mm), further_suspicion=True).category for mm in (5, 6, 20)] == [
        "2",
        "4X",
        "4X",
    ]


def test_pet_is_offered_for_4a_with_8_mm_of_solid_tissue():
    assert "PET" in assess_nodule(make_appearance(8)).management
    assert "PET" not in assess_nodule(make_appearance(20, PART, 7.9)).management


def test_the_exam_takes_the_most_suspicious_nodule_and_the_s_modifier():
    nodules = [
        assess_nodule(item) for item in (make_appearance(20, PART, 7), make_appearance(9), make_appearance(25, GLASS))
    ]
    exam = assess_exam(nodules, significant_other_finding=True)
    assert exam.code == "4AS"
    assert exam.management == nodules[1].management
    assert assess_exam([]).code == "1"


def test_an_incomplete_exam_is_0_and_does_not_hide_its_worst_nodule():
    exam = assess_exam([assess_nodule(make_appearance(20))], IncompleteReason.INFECTION)
    assert exam.code == "0"
    assert exam.management == "Low-dose CT in 1-3 months."
    assert "4B" in exam.rule


def test_a_category_never_falls_as_a_nodule_grows():
    rng = np.random.default_rng(0)

    def choose_randomly(options):
        return options[rng.integers(len(options))]

    for _ in range(600):
        fields = {"location": choose_randomly(list(NoduleLocation)), "cyst": choose_randomly([None] * 8 + list(Cyst))}
        density, solid_fraction = choose_randomly(list(Density)), rng.uniform(0.1, 0.9)
        prior_mm = rng.uniform(3, 35)
        prior = make_appearance(
            prior_mm, choose_randomly([density, density, *Density]), prior_mm * solid_fraction, **fields
        )
        history = choose_randomly(
            [
                BASELINE,
                NEW,
                *[
                    create_history(
                        prior, choose_randomly([None, *LungRadsCategory]), choose_randomly([None, 60, 100, 200, 900])
                    )
                ]
                * 4,
            ]
        )
        sizes_mm = np.sort([*rng.uniform(2, 45, 15), *(prior_mm + rng.uniform(-2, 3, 15))])
        categories = [
            assess_nodule(make_appearance(mm, density, mm * solid_fraction, **fields), history).category
            for mm in sizes_mm
        ]
        assert categories == sorted(categories), (density, history)
