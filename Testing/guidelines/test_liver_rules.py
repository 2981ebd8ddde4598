import pytest

from lesioncad.guidelines import recist, transplant
from lesioncad.guidelines.liver_volume import compute_standard_liver_volumes
from lesioncad.guidelines.recist import ResponseCategory


@pytest.mark.parametrize(
    ("now_mm", "baseline_mm", "nadir_mm", "response"),
    [
        (0, 100, 50, ResponseCategory.COMPLETE),
        (70, 100, 100, ResponseCategory.PARTIAL),
        (71, 100, 100, ResponseCategory.STABLE),
        (119, 100, 100, ResponseCategory.STABLE),
        (120, 100, 100, ResponseCategory.PROGRESSIVE),
        (19, 15, 15, ResponseCategory.STABLE),
        (20, 15, 15, ResponseCategory.PROGRESSIVE),
        (59, 100, 50, ResponseCategory.PARTIAL),
        (65, 100, 50, ResponseCategory.PROGRESSIVE),
        (120, 100, 110, ResponseCategory.PROGRESSIVE),
        (3, 100, 0, ResponseCategory.PROGRESSIVE),
        (145, 207, 207, ResponseCategory.STABLE),
        (49.7, 71, 71, ResponseCategory.PARTIAL),
        (481, 401, 401, ResponseCategory.STABLE),
        (24.95, 20, 20, ResponseCategory.STABLE),
        (16.4, 11.4, 11.4, ResponseCategory.PROGRESSIVE),
    ],
)
def test_response_needs_both_the_baseline_and_the_nadir(now_mm, baseline_mm, nadir_mm, response):
    assert recist.assess_target_response(now_mm, baseline_mm, nadir_mm).response is response


@pytest.mark.parametrize(
    ("now_mm", "reference_mm", "expected"),
    [(145, 207, "-29.95%"), (481, 401, "+19.95%"), (70.001, 100, "-29.99%"), (70, 100, "-30.0%"), (60, 50, "+20.0%")],
)
def test_the_printed_percentage_agrees_with_the_response(now_mm, reference_mm, expected):
    assert f"({expected})" in recist.assess_target_response(now_mm, reference_mm, reference_mm).rule


def test_the_rule_shows_both_changes():
    assert "baseline 100 mm (-35.0%), nadir 50 mm (+30.0%)" in recist.assess_target_response(65, 100, 50).rule


@pytest.mark.parametrize(("thickness_mm", "smallest_mm"), [(1, 10), (5, 10), (8, 16)])
def test_a_measurable_lesion_spans_10_mm_and_two_slices(thickness_mm, smallest_mm):
    assert recist.is_measurable(smallest_mm - 0.5, thickness_mm)
    assert not recist.is_measurable(smallest_mm - 0.51, thickness_mm)


def test_the_two_longest_measurable_lesions_are_proposed():
    assert recist.propose_targets({2: 12, 3: 40, 4: 25}, 2) == (3, 4)
    assert recist.propose_targets({2: 12, 3: 9}, 2) == (2,)


def test_a_tiny_lesion_is_not_a_complete_response():
    assert recist.sum_diameters_mm([0.3]) > 0


@pytest.mark.parametrize(
    ("sizes_mm", "within"),
    [([50.4], True), ([50.5], False), ([30.4, 10], True), ([30.5, 10], False), ([30] * 3, True), ([10] * 4, False)],
)
def test_milan_limits_are_inclusive(sizes_mm, within):
    assert transplant.assess_milan_criteria(sizes_mm).within_size_and_number is within


@pytest.mark.parametrize(
    ("sizes_mm", "ucsf", "up_to_seven"),
    [
        ([60], True, True),
        ([61], True, False),
        ([65], True, False),
        ([66], False, False),
        ([45, 35], True, True),
        ([45, 36], False, True),
        ([46, 10], False, True),
        ([30, 30, 30], False, True),
        ([30, 20, 20, 20], False, True),
    ],
)
def test_ucsf_and_up_to_seven_limits_are_inclusive(sizes_mm, ucsf, up_to_seven):
    assert transplant.assess_ucsf_criteria(sizes_mm).within_size_and_number is ucsf
    assert transplant.assess_up_to_seven_criteria(sizes_mm).within_size_and_number is up_to_seven


@pytest.mark.parametrize(
    ("sizes_mm", "borderline"),
    [
        *(([47], False), ([48], True), ([52], True), ([53], False), ([32, 31], True), ([30, 15, 15, 15], False)),
        *(([40, 7], False), ([40, 8], True), ([40, 12], True), ([40, 13], False), ([20, 9], False)),
    ],
)
def test_size_within_2_mm_of_a_deciding_limit_is_borderline(sizes_mm, borderline):
    assert transplant.assess_milan_criteria(sizes_mm).borderline is borderline


def test_standard_volumes_each_use_their_own_body_surface_area():
    volumes = compute_standard_liver_volumes(170, 70)
    assert round(volumes.vauthey_ml) == 1510
    assert round(volumes.urata_ml) == 1280


@pytest.mark.parametrize(("height", "weight"), [(1.7, 70), (67, 70), (170, 0), (170, 70_000), (float("nan"), 70)])
def test_a_size_in_other_units_gives_no_standard_volume(height, weight):
    assert compute_standard_liver_volumes(height, weight) is None


def test_stable_disease_after_a_partial_response_says_that_the_response_may_continue():
    assert "continuing" in recist.assess_target_response(80, 100, 70).rule
    assert "continuing" not in recist.assess_target_response(80, 100, 71).rule
