import itertools
from dataclasses import replace

import pytest

from lesioncad.guidelines import tirads
from lesioncad.guidelines.tirads import (
    Composition,
    Echogenicity,
    Focus,
    Margin,
    Shape,
    TiradsAction,
    TiradsLevel,
    Worksheet,
)

PLAIN = Worksheet(Composition.SOLID, Echogenicity.ISOECHOIC, Shape.WIDER_THAN_TALL, Margin.SMOOTH, ())


@pytest.mark.parametrize(
    ("changes", "points", "level"),
    [
        ({"composition": Composition.MIXED}, 2, TiradsLevel.TR2),
        ({}, 3, TiradsLevel.TR3),
        ({"echogenicity": Echogenicity.HYPERECHOIC, "margin": Margin.ILL_DEFINED}, 3, TiradsLevel.TR3),
        ({"foci": (Focus.COMET_TAIL,)}, 3, TiradsLevel.TR3),
        ({"echogenicity": Echogenicity.HYPOECHOIC}, 4, TiradsLevel.TR4),
        ({"echogenicity": Echogenicity.VERY_HYPOECHOIC}, 5, TiradsLevel.TR4),
        ({"margin": Margin.LOBULATED}, 5, TiradsLevel.TR4),
        ({"margin": Margin.IRREGULAR}, 5, TiradsLevel.TR4),
        ({"margin": Margin.EXTRATHYROIDAL}, 6, TiradsLevel.TR4),
        ({"shape": Shape.TALLER_THAN_WIDE}, 6, TiradsLevel.TR4),
        ({"foci": (Focus.PUNCTATE, Focus.PUNCTATE)}, 6, TiradsLevel.TR4),
        ({"foci": (Focus.PUNCTATE, Focus.MACROCALCIFICATION)}, 7, TiradsLevel.TR5),
        ({"foci": tuple(Focus)}, 9, TiradsLevel.TR5),
    ],
)
def test_points_add_up_to_a_level(changes, points, level):
    score = tirads.score_worksheet(replace(PLAIN, **changes))
    assert score.least_points == points
    assert score.most_points == points
    assert score.level == level


def test_indeterminate_descriptors_score_two_one_and_zero():
    hidden = Worksheet(
        Composition.INDETERMINATE, Echogenicity.INDETERMINATE, Shape.WIDER_THAN_TALL, Margin.INDETERMINATE, (Focus.RIM,)
    )
    assert list(tirads.score_worksheet(hidden).points.values()) == [2, 1, 0, 0, 2]


@pytest.mark.parametrize("composition", [Composition.CYSTIC, Composition.SPONGIFORM])
def test_cystic_or_spongiform_alone_completes_the_worksheet_and_nothing_adds_to_it(composition):
    for worksheet in Worksheet(composition), Worksheet(composition, shape=Shape.TALLER_THAN_WIDE, foci=tuple(Focus)):
        score = tirads.score_worksheet(worksheet)
        assert score.level == TiradsLevel.TR1
        assert score.most_points == 0
        assert score.missing == ()


def test_one_point_has_no_level_and_is_flagged():
    score = tirads.score_worksheet(replace(PLAIN, composition=Composition.MIXED, echogenicity=Echogenicity.ANECHOIC))
    assert score.least_points == 1
    assert score.level is None
    assert "solid part" in score.contradiction


@pytest.mark.parametrize(
    "start", [PLAIN, Worksheet(Composition.MIXED, Echogenicity.HYPOECHOIC, Shape.TALLER_THAN_WIDE)]
)
def test_an_incomplete_worksheet_spans_exactly_its_completions(start):
    foci = [kinds for count in range(5) for kinds in itertools.combinations(Focus, count)]
    choices = {"composition": Composition, "echogenicity": Echogenicity, "shape": Shape, "margin": Margin, "foci": foci}
    for blanked in itertools.combinations(choices, 2):
        worksheet = replace(start, **dict.fromkeys(blanked))
        score = tirads.score_worksheet(worksheet)
        totals = [
            tirads.score_worksheet(replace(worksheet, **dict(zip(score.missing, answers, strict=True)))).least_points
            for answers in itertools.product(*(choices[name] for name in score.missing))
        ]
        assert score.least_points == min(totals)
        assert score.most_points == max(totals)
        assert score.level is None


@pytest.mark.parametrize(
    ("level", "follow_mm", "biopsy_mm"),
    [(TiradsLevel.TR3, 15, 25), (TiradsLevel.TR4, 10, 15), (TiradsLevel.TR5, 5, 10)],
)
def test_thresholds_are_inclusive_on_whole_millimetres(level, follow_mm, biopsy_mm):
    sizes_mm = follow_mm - 0.51, follow_mm - 0.5, biopsy_mm - 0.51, biopsy_mm - 0.5
    actions = [TiradsAction.NONE, TiradsAction.FOLLOW_UP, TiradsAction.FOLLOW_UP, TiradsAction.BIOPSY]
    assert [tirads.recommend_action(level, size_mm) for size_mm in sizes_mm] == actions


@pytest.mark.parametrize("level", [TiradsLevel.TR1, TiradsLevel.TR2])
def test_the_two_lowest_levels_need_nothing_at_any_size(level):
    assert tirads.recommend_action(level, 80) is TiradsAction.NONE


def test_height_equal_to_width_is_not_taller():
    assert [tirads.classify_shape(ratio) for ratio in (1, 1.004, 1.005)] == [
        *[Shape.WIDER_THAN_TALL] * 2,
        Shape.TALLER_THAN_WIDE,
    ]
