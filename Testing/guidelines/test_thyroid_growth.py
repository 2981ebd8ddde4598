import pytest

from lesioncad.guidelines.thyroid_growth import NoduleGrowth, assess_growth


@pytest.mark.parametrize(
    ("prior_mm", "current_mm", "expected"),
    [
        ((10, 8, 8), (12, 10, 8), NoduleGrowth(50, True, True, False)),
        ((10, 10, 10), (12, 12, 10), NoduleGrowth(44, True, False, False)),
        ((5, 5, 5), (6, 6, 6), NoduleGrowth(73, False, True, True)),
        ((20, 15, 10), (23, 17, 11), NoduleGrowth(43, False, False, False)),
        ((10, 10, 10), (14, 10, 10), NoduleGrowth(40, False, False, False)),
        ((8, 20, 12), (20.4, 12, 7.5), NoduleGrowth(-4, False, False, True)),
        ((6.4, 6.4, 6.4), (6.5, 6.5, 6.5), NoduleGrowth(5, False, False, True)),
        ((9.4, 8.4, 8), (10.5, 9.5, 8), NoduleGrowth(26, False, False, True)),
        ((10.5, 10.5, 10), (12.6, 12.6, 10), NoduleGrowth(44, True, False, False)),
    ],
)
def test_growth_is_assessed_by_axes_and_volume(prior_mm, current_mm, expected):
    assert assess_growth(prior_mm, current_mm) == expected
