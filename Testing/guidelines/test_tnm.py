import numpy as np
import pytest

from lesioncad.guidelines.nodule import Density
from lesioncad.guidelines.rounding import format_whole_mm, round_half_up
from lesioncad.guidelines.tnm import assess_minimum_t_category, classify_t_by_size


@pytest.mark.parametrize(
    ("value", "digits", "rounded"),
    [(6.5, 0, 7), (5.49, 0, 5), (5.4999999, 0, 6), (1.005, 2, 1.01), (float(np.float32(5.95)), 1, 6), (5.949, 1, 5.9)],
)
def test_halves_round_up_despite_float_noise(value, digits, rounded):
    assert round_half_up(value, digits) == rounded


@pytest.mark.parametrize(
    ("bound_mm", "at", "above"),
    [
        (10, "T1a", "T1b"),
        (20, "T1b", "T1c"),
        (30, "T1c", "T2a"),
        (40, "T2a", "T2b"),
        (50, "T2b", "T3"),
        (70, "T3", "T4"),
    ],
)
def test_upper_bounds_are_inclusive_in_whole_millimetres(bound_mm, at, above):
    assert classify_t_by_size(bound_mm + 0.49) == at
    assert classify_t_by_size(bound_mm + 0.5) == above


@pytest.mark.parametrize(
    ("density", "total_mm", "solid_mm", "category"),
    [
        (Density.GROUND_GLASS, 5.4, 0, None),
        (Density.GROUND_GLASS, 5.5, 0, "Tis"),
        (Density.GROUND_GLASS, 30.4, 0, "Tis"),
        (Density.GROUND_GLASS, 30.5, 0, "T1a"),
        (Density.PART_SOLID, 30, 5.4, "T1mi"),
        (Density.PART_SOLID, 30, 5.5, "T1a"),
        (Density.PART_SOLID, 31, 5, "T1a"),
        (Density.PART_SOLID, 45, 12, "T1b"),
    ],
)
def test_subsolid_nodules_are_classified_by_their_solid_part(density, total_mm, solid_mm, category):
    assert assess_minimum_t_category(total_mm, density, solid_mm).category == category


def test_the_rule_prints_the_size_that_it_compared():
    assert assess_minimum_t_category(10.5).rule == "Solid, greatest dimension 11 mm: over 10 and up to 20 mm."
    assert assess_minimum_t_category(10.46).rule == "Solid, greatest dimension 10 mm (rounded from 10.46): up to 10 mm."


@pytest.mark.parametrize(
    ("size_mm", "expected"),
    [(10.44, "10 mm"), (10.45, "10 mm (rounded from 10.45)"), (10.499, "10 mm (rounded from 10.49)"), (10.5, "11 mm")],
)
def test_a_size_that_seems_to_round_up_is_printed_with_two_decimals(size_mm, expected):
    assert format_whole_mm(size_mm) == expected
