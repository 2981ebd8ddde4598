"""LiverSeg's corrections, anatomy and plans, through the panel's controls."""

import json

import numpy as np
import pytest

from lesioncad.liver.anatomy.labels import Boundary
from lesioncad.phantoms.abdomen import DEFAULT_TUMOURS
from Testing.slicer_modules.liver_cases import create_phantom_liver_case

CENTRE_LPS_MM = np.array(DEFAULT_TUMOURS[0].centre_lps_mm)


def test_corrections_change_the_lesions_and_are_undone(liver_user):
    case, ui = create_phantom_liver_case(liver_user), liver_user.ui
    original = case.findings
    liver_user.select_row(0)
    ui.offsetSlider.value = -5
    liver_user.wait_until_idle()
    assert case.findings.lesions[0].long_axis_mm == pytest.approx(28, abs=2.5)

    liver_user.click_widget(ui.rulerButton)
    ruler = case.findings.lesions[0].axes.long
    direction = np.subtract(ruler.end_lps_mm, ruler.start_lps_mm) / ruler.length_mm
    with liver_user.use_real_mouse_events() as click:
        click(ruler.end_lps_mm, drag_to=ruler.end_lps_mm + 5 * direction)
    assert case.findings.lesions[0].long_axis_mm > ruler.length_mm + 3
    liver_user.click_widget(ui.rulerButton)

    liver_user.click_widget(ui.splitButton)
    for left_mm in (-8, 8):
        liver_user.click_in_view(CENTRE_LPS_MM + np.array([left_mm, 0, 0]))
    assert len(case.findings.lesions) == 4
    liver_user.click_widget(ui.mergeButton)
    liver_user.click_in_view(case.findings.lesions[-1].centre_lps_mm)
    assert len(case.findings.lesions) == 3
    liver_user.click_widget(ui.notLiverButton)
    assert case.findings.liver.volume_ml < original.liver.volume_ml - 10

    for _ in range(5):
        liver_user.click_widget(ui.undoButton)
    assert not ui.undoButton.enabled
    assert (case.findings.liver, case.findings.lesions) == (original.liver, original.lesions)
    assert not liver_user.logic.buildEditLog(case)


def test_plan_follows_its_controls_and_a_dragged_landmark(liver_user, tmp_path):
    case, ui, logic = create_phantom_liver_case(liver_user), liver_user.ui, liver_user.logic
    liver_user.click_widget(ui.veinsButton)
    assert all(liver_user.read_table_column("Seg."))
    liver_user.select_option(ui.operationBox, "Right hepatectomy")
    assert [ui.segmentBox4.checked, ui.segmentBox5.checked] == [False, True]
    assert "boundaries have not been checked" in ui.impressionLabel.text
    assert case.getOwnedNode("Plan").GetSegmentation().GetNumberOfSegments() == 2
    liver_user.click_widget(ui.segmentsConfirmedBox)
    assert "not been checked" not in ui.impressionLabel.text

    remnant_ml = logic.computeRemnant(case).volume_ml
    liver_user.click_widget(ui.showSegmentsBox)
    landmark_lps_mm = dict(logic.getLandmarks(case))[Boundary.MAIN]
    with liver_user.use_real_mouse_events() as click:
        click(landmark_lps_mm, drag_to=np.add(landmark_lps_mm, (-12, 6, 0)))
    assert logic.computeRemnant(case).volume_ml > remnant_ml + 10
    assert not ui.segmentsConfirmedBox.checked

    liver_user.click_widget(ui.segmentBox4)
    assert ui.operationBox.currentText == "Right trisectionectomy"
    remnant, directory = logic.computeRemnant(case), logic.run(logic.export(case, tmp_path)).parent
    record = json.loads((directory / "result.json").read_text("utf-8"))
    assert record["remnant"]["volume_ml"] == pytest.approx(remnant.volume_ml)
    assert any("boundaries corrected" in change for change in record["reader_changes"])
    assert {"couinaud.seg.nrrd", "vessels.seg.nrrd"} <= {path.name for path in directory.iterdir()}

    liver_user.save_and_reopen_scene(tmp_path / "scene.mrb")
    case = liver_user.panel.case
    assert logic.computeRemnant(case).volume_ml == pytest.approx(remnant.volume_ml)
    liver_user.click_widget(ui.clearPlanButton)
    assert not case.getOwnedNode("Plan")
