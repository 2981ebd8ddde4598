import pytest

from lesioncad.guidelines.brock import Sex, compute_brock_probability
from lesioncad.guidelines.growth import compute_volume_change, format_doubling_time_rule
from lesioncad.guidelines.nodule import Density

MAN = {"age_years": 62, "sex": Sex.MALE, "family_history": False, "emphysema": False}
MAN |= {"long_axis_mm": 4, "density": Density.SOLID, "upper_lobe": False, "nodule_count": 4, "spiculated": False}
WOMAN = {"age_years": 65, "sex": Sex.FEMALE, "emphysema": True, "long_axis_mm": 15, "upper_lobe": True}


@pytest.mark.parametrize(
    ("case", "percent"),
    [
        ({}, 0.11),
        (WOMAN | {"nodule_count": 1, "spiculated": True}, 49.74),
        (WOMAN | {"nodule_count": 1}, 31.36),
        (WOMAN | {"nodule_count": 1, "density": Density.GROUND_GLASS}, 28.68),
        (
            {"age_years": 55, "family_history": True, "long_axis_mm": 8, "density": "part-solid", "nodule_count": 2},
            2.51,
        ),
    ],
)
def test_brock_gives_the_worked_examples(case, percent):
    assert 100 * compute_brock_probability(**MAN | case) == pytest.approx(percent, abs=0.005)


def test_doubling_time_gives_the_worked_example():
    assert compute_volume_change(100, 150, 90).doubling_days == pytest.approx(153.9, abs=0.05)


@pytest.mark.parametrize(
    ("now_mm3", "trend"), [(75.5, "smaller"), (75.6, "stable"), (124.4, "stable"), (124.5, "growing")]
)
def test_a_change_under_a_quarter_is_noise_and_has_no_doubling_time(now_mm3, trend):
    change = compute_volume_change(100, now_mm3, 90)
    assert change.trend == trend
    assert (change.doubling_days is not None) == (trend == "growing")


def test_doubling_time_needs_an_interval():
    assert compute_volume_change(100, 200, None).doubling_days is None


@pytest.mark.parametrize(
    ("days", "word"), [(400.4, "suspicious"), (400.5, "indeterminate"), (600.4, "indeterminate"), (600.5, "benign")]
)
def test_doubling_time_bands(days, word):
    assert format_doubling_time_rule(days).endswith(f"{word}.")
