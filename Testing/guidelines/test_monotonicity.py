"""Growth, a larger solid part or another nodule never weakens a category or the advice, over a grid of inputs."""

from dataclasses import replace
from itertools import combinations_with_replacement, pairwise, product

import pytest

from lesioncad.guidelines import fleischner, lung_rads
from lesioncad.guidelines.fleischner import FleischnerAction, Risk
from lesioncad.guidelines.lung_rads import LungRadsCategory, ScreeningHistory
from lesioncad.guidelines.nodule import Cyst, Density, NoduleLocation
from lesioncad.guidelines.tnm import TCategory, assess_minimum_t_category
from Testing.helpers.findings import make_appearance

SOLID, PART, GLASS = Density
SIZES_MM = (3, 5, 7, 8, 9, 11, 16, 31, 34)
SOLID_PARTS_MM = (2, 4, 6, 8, 9)
NODULES = [
    *(make_appearance(size_mm, density) for size_mm in SIZES_MM for density in (SOLID, GLASS)),
    *(
        make_appearance(size_mm, PART, solid_mm)
        for size_mm in SIZES_MM
        for solid_mm in SOLID_PARTS_MM
        if solid_mm < size_mm
    ),
]
PRIORS = [make_appearance(size_mm, density, 2) for size_mm in (5, 9, 31) for density in Density]
KINDS = [*({"location": location} for location in NoduleLocation), *({"cyst": cyst} for cyst in Cyst)]


def is_progression(before, after):
    """Return whether `after` is as large, in total and in its solid part, with the same density or newly part-solid."""
    comparable = before.density is after.density or (before.density, after.density) == (GLASS, PART)
    return (
        comparable
        and after.mean_axis_mm >= before.mean_axis_mm
        and after.solid_mean_axis_mm >= before.solid_mean_axis_mm
    )


PROGRESSIONS = [(i, j) for (i, a), (j, b) in product(enumerate(NODULES), repeat=2) if is_progression(a, b)]


def assert_monotonic(ranks, context):
    decreases = [(NODULES[i], NODULES[j], ranks[i], ranks[j]) for i, j in PROGRESSIONS if ranks[j] < ranks[i]]
    assert not decreases, (context, decreases[0])


def list_histories(kind):
    priors = [replace(prior, **kind) for prior in PRIORS]
    categories = None, LungRadsCategory.C2, LungRadsCategory.C3, LungRadsCategory.C4A, LungRadsCategory.C4B
    followed = [ScreeningHistory(False, *values) for values in product(priors, (90, 800), categories)]
    return [ScreeningHistory(), ScreeningHistory(is_new=True), ScreeningHistory(slow_growth=True), *followed]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: next(iter(kind.values())).name)
def test_lung_rads_never_falls_with_size_or_solid_part(kind):
    nodules = [replace(nodule, **kind) for nodule in NODULES]
    for history in list_histories(kind):
        assessments = [lung_rads.assess_nodule(nodule, history) for nodule in nodules]
        assert_monotonic([item.category for item in assessments], history)
        assert_monotonic(["PET" in item.management for item in assessments], history)
        if history.prior and history.prior_category:
            for nodule, assessment in zip(nodules, assessments, strict=True):
                is_table_exception = nodule.density is GLASS and history.prior_category is LungRadsCategory.C3
                if lung_rads.has_nodule_grown(history.prior, nodule) and not is_table_exception:
                    assert assessment.category >= history.prior_category, (nodule, history)


def test_marking_a_cyst_never_lowers_lung_rads():
    for nodule, cyst, history in product(
        NODULES, Cyst, (ScreeningHistory(), ScreeningHistory(is_new=True), ScreeningHistory(slow_growth=True))
    ):
        as_cyst = lung_rads.assess_nodule(replace(nodule, cyst=cyst), history)
        assert as_cyst.category >= lung_rads.assess_nodule(nodule, history).category


def test_a_wholly_solid_nodule_is_never_below_a_smaller_solid_part_after_ground_glass():
    for nodule in NODULES:
        history = ScreeningHistory(prior=make_appearance(nodule.mean_axis_mm, GLASS), interval_days=365)
        wholly_solid = lung_rads.assess_nodule(replace(nodule, density=SOLID), history)
        assert wholly_solid.category >= lung_rads.assess_nodule(nodule, history).category


def test_another_nodule_never_lowers_lung_rads_or_drops_a_work_up():
    airway = make_appearance(4, location=NoduleLocation.PROXIMAL_AIRWAY)
    histories = ScreeningHistory(), ScreeningHistory(is_new=True), ScreeningHistory(prior=airway)
    assessments = {
        lung_rads.assess_nodule(nodule, history, further_suspicion=suspicion)
        for nodule, history, suspicion in product([airway, *NODULES[::4]], histories, (False, True))
    }
    for first, second in product(assessments, repeat=2):
        exam = lung_rads.assess_exam([first, second])
        assert exam.category >= first.category
        assert all(step in exam.management for step in ("PET", "bronchoscopy") if step in first.management)


def recommend_exam(nodules, risk, priors=None):
    return fleischner.recommend_exam_management(
        dict(enumerate(fleischner.recommend_nodule_management(nodules, risk, priors)))
    )


@pytest.mark.parametrize("location", [NoduleLocation.PARENCHYMAL, NoduleLocation.JUXTAPLEURAL])
def test_fleischner_never_weakens_with_size_solid_part_or_growth(location):
    nodules = [replace(nodule, location=location) for nodule in NODULES]
    for risk, prior in product(Risk, [None, *PRIORS]):
        actions = [recommend_exam([nodule], risk, [prior]).if_high_risk for nodule in nodules]
        assert_monotonic([action.severity_rank for action in actions], (risk, prior))
        for nodule, action in zip(nodules, actions, strict=True):
            without_prior = recommend_exam([nodule], risk).if_high_risk
            assert action.severity_rank >= without_prior.severity_rank
            assert "PET" in action or "PET" not in without_prior
            if prior and fleischner.has_nodule_grown(prior, nodule):
                assert action.severity_rank >= FleischnerAction.GROWING.severity_rank


@pytest.mark.parametrize("risk", [None, *Risk])
def test_another_nodule_never_weakens_fleischner_or_drops_a_step(risk):
    alone = {nodule: recommend_exam([nodule], risk) for nodule in NODULES}
    for pair in combinations_with_replacement(NODULES, 2):
        exam = recommend_exam(pair, risk)
        for single in map(alone.get, pair):
            assert exam.if_low_risk.severity_rank >= single.if_low_risk.severity_rank
            assert exam.if_high_risk.severity_rank >= single.if_high_risk.severity_rank
            steps = [step for step in ("18-24 months", "5 years", "PET", "work-up") if step in single.management]
            assert all(step in exam.management for step in steps), pair


def test_the_t_category_never_falls_with_size_or_solid_part():
    order = [None, *TCategory]
    categories = [
        assess_minimum_t_category(item.long_axis_mm, item.density, item.solid_long_axis_mm).category for item in NODULES
    ]
    assert_monotonic([order.index(category) for category in categories], "T category")
    by_size = [order.index(assess_minimum_t_category(tenths / 10).category) for tenths in range(10, 800)]
    assert all(smaller <= larger for smaller, larger in pairwise(by_size))
