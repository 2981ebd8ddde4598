"""Thyroid nodules over several exams."""

from dataclasses import replace
from datetime import date

import lesioncad
from lesioncad.phantoms.neck import create_neck_phantom
from lesioncad.thyroid.review import NoduleReview, Review, ThyroidLaterality
from Testing.helpers.readings import EXAMPLE_STUDY, create_thyroid_image_and_result

LEFT, RIGHT = ThyroidLaterality.LEFT, ThyroidLaterality.RIGHT


def test_four_exams_need_only_the_previous_result(tmp_path):
    image, result = create_thyroid_image_and_result(create_neck_phantom(17, 12, pixel_mm=0.2))
    for index, (side, length_mm) in enumerate([(LEFT, 12), (RIGHT, 15), (RIGHT, 16), (RIGHT, 20)]):
        study = replace(EXAMPLE_STUDY, study_uid=f"1.2.{index}", study_date=date(2021 + index, 1, 1))
        reading = lesioncad.ThyroidReading(replace(image, study=study), replace(result, study=study))
        reading = reading.compared_with(tmp_path / str(index - 1)) if index else reading
        reading = reading.reviewed(Review({1: NoduleReview(side=side, axes_mm=(length_mm, 10, 8))}))
        report_path = reading.save(tmp_path / str(index))
    history = reading.advice.history
    assert [nodule.number for nodule in reading.advice.nodules] == [2]
    assert [[each.axes_mm[0] for each in lesion.measurements] for lesion in history.lesions] == [[12], [15, 16, 20]]
    assert "Day 1095" in report_path.read_text("utf-8")
