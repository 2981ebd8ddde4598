from dataclasses import replace

import pytest

from lesioncad.guidelines.eu_tirads import classify_nodule, recommend_action
from lesioncad.guidelines.tirads import Composition, Echogenicity, Focus, Margin, Shape, TiradsAction, Worksheet

LOW_RISK = Worksheet(Composition.SOLID, Echogenicity.ISOECHOIC, Shape.WIDER_THAN_TALL, Margin.SMOOTH, ())


@pytest.mark.parametrize(
    ("changes", "expected_category"),
    [
        ({}, 3),
        ({"composition": Composition.MIXED, "margin": Margin.ILL_DEFINED}, 3),
        ({"foci": (Focus.MACROCALCIFICATION, Focus.COMET_TAIL)}, 3),
        ({"echogenicity": Echogenicity.HYPOECHOIC}, 4),
        ({"echogenicity": Echogenicity.VERY_HYPOECHOIC}, 5),
        ({"shape": Shape.TALLER_THAN_WIDE}, 5),
        ({"margin": Margin.LOBULATED}, 5),
        ({"foci": (Focus.PUNCTATE,), "margin": None}, 5),
        ({"echogenicity": Echogenicity.INDETERMINATE}, None),
        ({"foci": None}, None),
    ],
)
def test_category_follows_descriptors(changes, expected_category):
    assert classify_nodule(replace(LOW_RISK, **changes)).category == expected_category


@pytest.mark.parametrize("composition", [Composition.CYSTIC, Composition.SPONGIFORM])
@pytest.mark.parametrize(("is_pure_pattern", "expected_category"), [(None, None), (True, 2), (False, 3)])
def test_category_2_requires_pure_pattern(composition, is_pure_pattern, expected_category):
    assert classify_nodule(replace(LOW_RISK, composition=composition), is_pure_pattern).category == expected_category


@pytest.mark.parametrize(("category", "threshold_mm"), [(3, 20), (4, 15), (5, 10)])
def test_biopsy_threshold_is_exclusive(category, threshold_mm):
    assert recommend_action(category, threshold_mm + 0.49) is TiradsAction.FOLLOW_UP
    assert recommend_action(category, threshold_mm + 0.5) is TiradsAction.BIOPSY


@pytest.mark.parametrize(("category", "size_mm"), [(2, 60), (3, 10)])
def test_benign_or_small_low_risk_nodule_needs_no_action(category, size_mm):
    assert recommend_action(category, size_mm) is TiradsAction.NONE
