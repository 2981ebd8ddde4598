"""Reading in NoduleCAD: the order of the list, the remembered setting, shortcuts, and what the overlays cover."""

from functools import partial

import numpy as np
import pydicom
import pytest
import slicer

from lesioncad.lung.review import Setting
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule
from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.scene import volumes
from lesioncad.slicer_common.scene.case_node import getOwnedNodes
from Testing.helpers.dicom_files import write_dicom_series
from Testing.slicer_host.user import DOCK_HEIGHT_PX, PanelDriver, queue_dialog_answers
from Testing.slicer_modules.nodule_cases import create_detected_case, get_chest_phantom
from Testing.slicer_modules.tasks import run_with_fixed_candidates

SCREENING = "Screening (Lung-RADS v2022)"


@pytest.fixture
def user():
    return PanelDriver("NoduleCAD")


def test_deciding_nodule_is_first_and_selected_after_last_decision(user):
    create_detected_case(user, scores=(0.1, 0.9, 0.8, 0.7))
    user.select_option(user.ui.settingBox, SCREENING)
    assert user.read_table_column("No.") == ["3", "2", "4"]
    user.select_row(0)
    for _ in range(3):
        user.click_widget(user.ui.acceptButton)
    assert user.read_table_column("Status") == ["accepted"] * 3
    assert user.panel.selectedLabel == 3


def test_setting_is_remembered_for_new_case_only_after_reader_chose_it(user):
    first_case = create_detected_case(user)
    user.panel.selectFirstLesion()
    assert first_case.review.setting is None
    user.select_option(user.ui.settingBox, SCREENING)
    second_case = create_detected_case(user)
    assert second_case.review.setting is None, "The scripting interface does not use the panel's setting"
    user.panel.selectFirstLesion()
    assert second_case.review.setting is Setting.SCREENING


def test_shortcuts_select_decide_and_add(user):
    case = create_detected_case(user)
    for key, expected_label in (("N", 1), ("N", 2), ("P", 1), ("A", 2), ("X", 3)):
        user.press_key(key)
        assert user.panel.selectedLabel == expected_label
    assert [case.review.get_lesion_review(label).accepted for label in (1, 2, 3)] == [True, False, None]
    user.press_key("C")
    assert user.ui.addButton.checked


def test_overlays_do_not_cover_5_mm_nodule(user):
    """The second nodule is where the caption of the first would be."""
    centre_lps_mm = NODULE_SITES_LPS_MM[0]
    nodules = (PhantomNodule(tuple(np.subtract(centre_lps_mm, (16, 0, 0))), 6), PhantomNodule(centre_lps_mm, 5))
    case = create_detected_case(user, get_chest_phantom(nodules), scores=(0.9, 0.8))
    user.select_lesion(2)
    with_overlays = user.render_view("Red")
    for node in getOwnedNodes(case.node):
        if node.IsA("vtkMRMLDisplayableNode"):
            node.SetDisplayVisibility(False)
    is_covered = (with_overlays != user.render_view("Red")).any(axis=2)
    red_node = slicer.app.applicationLogic().GetSliceLogicByLayoutName("Red").GetSliceNode()
    offsets_mm = (np.indices(is_covered.shape) - len(is_covered) / 2) * red_node.GetFieldOfView()[0] / len(is_covered)
    distances_mm = np.hypot(*offsets_mm)
    assert is_covered[distances_mm < 4].any(), "The contour is drawn"
    assert not is_covered[distances_mm < 1.2].any()
    assert is_covered[distances_mm < 2.5].mean() < 0.25


def test_close_up_has_device_resolution(user, monkeypatch):
    label, pixmaps = user.ui.closeUpFigure._target, []
    monkeypatch.setattr(label, "devicePixelRatioF", lambda: 2.0)
    monkeypatch.setattr(label, "setPixmap", pixmaps.append)
    create_detected_case(user)
    user.select_row(0)
    assert (pixmaps[-1].width(), pixmaps[-1].deviceIndependentSize().width()) == (280, 140)


def test_five_candidate_screen_with_brock_takes_ten_clicks(user, monkeypatch, tmp_path):
    """Age and sex are in the DICOM header, and the setting is remembered. Only the candidates are simulated."""
    diameters_mm = (9, 18, 8, 8, 8)  # The largest is far from a fissure, where the reader would choose its lobe.
    phantom = get_chest_phantom(tuple(map(PhantomNodule, NODULE_SITES_LPS_MM, diameters_mm)))
    files = write_dicom_series(tmp_path / "dicom", phantom.ct, PatientAge="062Y", PatientSex="F")
    files_by_uid = {pydicom.dcmread(file).SOPInstanceUID: str(file) for file in files}
    slicer.dicomDatabase._files.update(files_by_uid)
    volumes.addVolumeNode(phantom.ct, "Screen").SetAttribute("DICOM.instanceUIDs", " ".join(files_by_uid))
    slicer.app.userSettings().setValue("LesionCAD/NoduleSetting", "screening")
    scores = dict.fromkeys(phantom.points_lps_mm, 0.9)
    monkeypatch.setattr("NoduleCADLib.logic.callInWorker", partial(callInWorker, run_with_fixed_candidates, scores))
    ui = user.ui
    user.logic.setOption("Method", "mem")
    user.wait_until_idle()
    queue_dialog_answers(tmp_path / "export")
    family_no, emphysema_yes = (
        ui.familyButtons.layout().itemAt(1).widget(),
        ui.emphysemaButtons.layout().itemAt(0).widget(),
    )
    decisions = [ui.acceptButton] * 3 + [ui.rejectButton] * 2
    clicks = [ui.mainButton, *decisions, family_no, emphysema_yes, ui.confirmedBox, ui.exportButton]
    for control in clicks:
        assert user.resize_panel().height() == DOCK_HEIGHT_PX
        assert not control._target.visibleRegion().isEmpty(), "Another tab or scrolling would take a further click"
        user.click_widget(control)
    assert len(clicks) <= 10
    assert sorted(user.read_table_column("Status")) == ["accepted"] * 3 + ["rejected"] * 2
    assert "Female, 62 years, no family history, emphysema" in ui.noduleAdviceLabel.text
    assert ui.confirmedBox.checked
    (report,) = tmp_path.glob("export/*/report.html")
    assert "Brock" in report.read_text()


def test_lobes_are_translucent_surfaces_and_can_be_removed(user):
    case = create_detected_case(user)
    without_lobes = user.render_view("3D")
    user.logic.run(user.logic.showLobes(case))
    lobes_node = case.getOwnedNode("Lobes")
    assert lobes_node.GetSegmentation().GetNumberOfSegments() == 5
    assert lobes_node.GetSegmentation().ContainsRepresentation("Closed surface")
    assert lobes_node.GetDisplayNode().GetOpacity3D() < 0.3
    assert (user.render_view("3D") != without_lobes).any()
    user.wait_until_idle()
    user.click_widget(user.ui.lobesButton)
    assert not user.logic.areLobesShown(case)
