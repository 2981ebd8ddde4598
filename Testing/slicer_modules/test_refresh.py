"""The refresh cycle and the bindings."""

from dataclasses import replace
from unittest import mock

import pytest
import qt
import slicer

from lesioncad.lung.review import ChestReview, Patient
from lesioncad.slicer_common.widgets.bindings import buildFieldChange
from lesioncad.slicer_common.widgets.controls import setDisabledReason
from Testing.slicer_host.user import PanelDriver
from Testing.slicer_modules import liver_cases, nodule_cases, thyroid_cases


def create_thyroid_case(user):
    volume = thyroid_cases.add_frames_volume(thyroid_cases.get_neck_phantom().frame_yx[None])
    thyroid_cases.select_volume(user, volume)
    thyroid_cases.draw_ellipse_nodule(user, (220, 165), 170, 120)


def get_modification_times():
    return {node.GetID(): node.GetMTime() for node in slicer.mrmlScene.GetNodes()}


@pytest.mark.parametrize(
    ("module_name", "create_case"),
    [
        ("NoduleCAD", nodule_cases.create_detected_case),
        ("LiverSeg", liver_cases.create_phantom_liver_case),
        ("ThyroidUS", create_thyroid_case),
    ],
)
def test_refresh_computes_advice_once_without_modifying_scene(module_name, create_case):
    user = PanelDriver(module_name)
    create_case(user)
    user.select_row(0)
    modification_times = get_modification_times()
    with mock.patch.object(user.logic, "advice", wraps=user.logic.advice) as advice:
        user.panel.refreshPanel()
    assert advice.call_count == 1
    assert get_modification_times() == modification_times


def test_field_selector_changes_only_its_nested_field():
    review = ChestReview(patient=Patient(emphysema=True))
    changes = buildFieldChange(review, lambda review: review.patient.age_years, 62)
    assert replace(review, **changes) == ChestReview(patient=Patient(age_years=62, emphysema=True))


def test_enabling_widget_restores_multi_paragraph_tooltip():
    button = qt.QPushButton()
    button.toolTip = "First.\n\nSecond."
    setDisabledReason(button, "Wait.")
    assert button.toolTip == "Wait.\n\nFirst.\n\nSecond."
    setDisabledReason(button, None)
    assert button.toolTip == "First.\n\nSecond."
