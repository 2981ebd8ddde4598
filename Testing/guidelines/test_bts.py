"""BTS 2015 by volume."""

import pytest

from lesioncad.guidelines import bts
from lesioncad.guidelines.bts import BtsAction
from lesioncad.guidelines.nodule import Calcification, Density, FirstScan
from Testing.helpers.findings import make_appearance

SOLID, GROUND_GLASS = make_appearance(7), make_appearance(8, Density.GROUND_GLASS)


@pytest.mark.parametrize(
    ("appearance", "volume_mm3", "brock_probability", "expected"),
    [
        (SOLID, 79.4, None, BtsAction.DISCHARGE),
        (SOLID, 79.5, None, BtsAction.CT_3_MONTHS),
        (SOLID, 299, 0.5, BtsAction.CT_3_MONTHS),
        (SOLID, 300, 0.099, BtsAction.CT_3_MONTHS),
        (SOLID, 300, 0.1, BtsAction.PET),
        (SOLID, 300, None, BtsAction.BY_BROCK),
        (make_appearance(31), 15000, None, BtsAction.WORK_UP),
        (make_appearance(12, calcification=Calcification.BENIGN), 900, None, BtsAction.DISCHARGE),
        (make_appearance(4, Density.GROUND_GLASS), 90, None, BtsAction.DISCHARGE),
        (GROUND_GLASS, 70, None, BtsAction.SUBSOLID_CT_3_MONTHS),
    ],
)
def test_first_scan(appearance, volume_mm3, brock_probability, expected):
    assert bts.recommend_nodule_management(appearance, volume_mm3, brock_probability).action is expected


@pytest.mark.parametrize(
    ("volume_mm3", "days", "expected"),
    [
        (120, 91, BtsAction.CT_12_MONTHS),
        (150, 90, BtsAction.WORK_UP),
        (200, 400, BtsAction.WORK_UP),
        (160, 365, BtsAction.BIOPSY_OR_CT),
        (130, 365, BtsAction.SLOW_GROWTH),
        (110, 365, BtsAction.DISCHARGE),
        (110, 30, BtsAction.CT_3_MONTHS),
        (150, None, BtsAction.INDIVIDUAL),
    ],
)
def test_solid_nodule_that_was_100_mm3(volume_mm3, days, expected):
    assert bts.recommend_nodule_management(SOLID, volume_mm3, None, FirstScan(SOLID, 100, days)).action is expected


@pytest.mark.parametrize(
    ("appearance", "days", "brock_probability", "expected"),
    [
        (GROUND_GLASS, 91, 0.05, BtsAction.SUBSOLID_SURVEILLANCE),
        (GROUND_GLASS, 91, 0.1, BtsAction.SUBSOLID_HIGH_RISK),
        (GROUND_GLASS, 1461, 0.05, BtsAction.DISCHARGE),
        (make_appearance(10, Density.GROUND_GLASS), 91, 0.05, BtsAction.RESECTION),
        (make_appearance(8, Density.PART_SOLID, 1), 91, 0.05, BtsAction.RESECTION),
    ],
)
def test_subsolid_follow_up(appearance, days, brock_probability, expected):
    first = FirstScan(GROUND_GLASS, 268, days)
    assert bts.recommend_nodule_management(appearance, 268, brock_probability, first).action is expected


def test_exam_keeps_the_schedule_of_each_nodule():
    actions = BtsAction.SUBSOLID_SURVEILLANCE, BtsAction.DISCHARGE, BtsAction.WORK_UP
    exam = bts.recommend_exam_management(
        {label: bts.BtsRecommendation(each, "") for label, each in enumerate(actions, 1)}
    )
    assert exam.management == "Nodule 3: Diagnostic work-up. Nodule 1: CT at 1, 2 and 4 years from the first scan."
