"""The shared panel, tested through LiverSeg."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
import slicer

from lesioncad import load_liver
from lesioncad.io.ct import read_ct
from lesioncad.slicer_common.job_queue import getJobQueue
from lesioncad.slicer_common.scene import slice_views
from lesioncad.slicer_common.scene import volumes as scene_volumes
from lesioncad.slicer_common.scene.case_node import iterateCaseNodes
from lesioncad.slicer_common.scene.segmentations import getSegmentID
from Testing.helpers.dicom_files import write_dicom_series
from Testing.slicer_host import application
from Testing.slicer_host.user import PanelDriver, queue_dialog_answers, wait_until
from Testing.slicer_modules import tasks
from Testing.slicer_modules.liver_cases import create_liver_case, create_phantom_liver_case, get_abdomen_phantom


@pytest.fixture
def no_network(monkeypatch):
    monkeypatch.setattr("LiverSegLib.tasks.segmentLiver", tasks.segment_fixed_liver)


@pytest.fixture
def dicom_case(liver_user, tmp_path):
    """A series as Slicer's DICOM module loads it."""
    files = write_dicom_series(tmp_path / "dicom", get_abdomen_phantom().ct, PatientName="Müller^Zoë")
    database = {pydicom.dcmread(file).SOPInstanceUID: str(file) for file in files}
    slicer.dicomDatabase._files.update(database)
    volume = scene_volumes.addVolumeNode(read_ct(tmp_path / "dicom"), "2: Axial")
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(database))
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.CreateItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient"), volume)
    return create_liver_case(liver_user, volume, get_abdomen_phantom().liver_mask, get_abdomen_phantom().masks)


def export_case(user, directory):
    queue_dialog_answers(directory)
    user.click_widget(user.ui.exportButton)
    return sorted(directory.iterdir())


def erase_part_of_lesion(user):
    stroke = np.zeros(get_abdomen_phantom().ct.grid.shape_kji, bool)
    stroke[50:] = True
    user.paint_segment(getSegmentID(2), stroke, erase=True)


def test_example_button_selects_and_shows_phantom(liver_user):
    liver_user.click_widget(liver_user.ui.exampleButton)
    assert liver_user.panel.volumeNode is slice_views.getBackgroundVolume()
    assert liver_user.panel.volumeNode.GetName() == "Example abdomen"
    assert liver_user.ui.mainButton.enabled


def test_switching_volume_shows_only_its_findings(liver_user):
    first = create_phantom_liver_case(liver_user)
    rows, ruler = liver_user.read_table_rows(), slicer.util.getNode("Lesion 2")
    liver_user.click_widget(liver_user.ui.addButton)
    other = scene_volumes.addVolumeNode(get_abdomen_phantom().ct, "Another patient")
    slicer.util.setSliceViewerLayers(background=other)  # As loading a file does.
    liver_user.wait_until_idle()
    assert liver_user.panel.volumeNode is other
    assert not liver_user.read_table_rows()
    assert liver_user.ui.impressionLabel.text == ""
    assert not liver_user.ui.exportButton.enabled
    assert not any(node.GetDisplayVisibility() for node in (first.segmentationNode, ruler))
    assert not liver_user.ui.addButton.checked
    ruler.SetDisplayVisibility(True)
    liver_user.panel.refreshPanel()
    assert ruler.GetDisplayVisibility(), "The reader may show it on purpose"
    liver_user.select_node(liver_user.ui.volumeSelector, first.volumeNode)
    assert liver_user.read_table_rows() == rows
    assert slice_views.getBackgroundVolume() == first.volumeNode
    assert first.segmentationNode.GetDisplayVisibility()


def test_result_is_stored_with_analysed_volume_after_switch(liver_user, no_network):
    first, other = (scene_volumes.addVolumeNode(get_abdomen_phantom().ct, name) for name in ("First", "Other"))
    liver_user.select_node(liver_user.ui.volumeSelector, first)
    liver_user.click_widget(liver_user.ui.mainButton, wait=False)
    liver_user.select_node(liver_user.ui.volumeSelector, other)
    assert not liver_user.ui.results.visible
    assert not liver_user.logic.getCase(first).segmentationNode.GetDisplayVisibility()


def test_volume_deleted_during_analysis_gets_no_result(liver_user, no_network, scene):
    volume = scene_volumes.addVolumeNode(get_abdomen_phantom().ct, "CT")
    liver_user.wait_until_idle()
    liver_user.click_widget(liver_user.ui.mainButton, wait=False)
    wait_until(lambda: getJobQueue().currentJob.isInWorker)
    scene.RemoveNode(volume)
    liver_user.wait_until_idle()
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


@pytest.mark.parametrize("apply_change", [erase_part_of_lesion, lambda user: user.click_widget(user.ui.carcinomaBox)])
def test_reanalysis_requires_confirmation_after_reader_changes(liver_user, no_network, apply_change):
    case = create_phantom_liver_case(liver_user)
    assert not liver_user.logic.hasReaderChanges(case)
    apply_change(liver_user)
    before = case.findings, case.review
    queue_dialog_answers(False)
    liver_user.click_widget(liver_user.ui.mainButton)
    assert (case.findings, case.review) == before
    queue_dialog_answers(True)
    liver_user.click_widget(liver_user.ui.mainButton)
    assert not liver_user.logic.hasReaderChanges(case)
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 1


def test_review_input_during_reanalysis_is_kept(liver_user, no_network):
    case = create_phantom_liver_case(liver_user)
    liver_user.click_widget(liver_user.ui.mainButton, wait=False)
    wait_until(lambda: getJobQueue().currentJob.isInWorker)
    liver_user.click_widget(liver_user.ui.carcinomaBox)
    assert case.review.hepatocellular_carcinoma
    assert "were kept" in liver_user.ui.messageLabel.text


def test_reopened_scene_restores_panel(liver_user, tmp_path):
    create_phantom_liver_case(liver_user)
    ui = liver_user.ui
    erase_part_of_lesion(liver_user)
    liver_user.select_row(2)
    for control in (ui.benignBox, ui.carcinomaBox, ui.confirmedBox, ui.skipCrfBox, ui.planeButton):
        liver_user.click_widget(control)
    liver_user.click_in_view((-37, 0, -30))

    def read_panel_state():
        labels = ui.liverLabel, ui.recistLabel, ui.resectionLabel, ui.impressionLabel
        lines = len(slicer.util.getNodesByClass("vtkMRMLMarkupsNode"))
        changes = liver_user.logic.buildEditLog(liver_user.panel.case)
        return liver_user.read_table_rows(), [label.text for label in labels], ui.skipCrfBox.checked, lines, changes

    before = read_panel_state()
    liver_user.save_and_reopen_scene(tmp_path / "Übung.mrb")
    assert read_panel_state() == before
    assert before[-1] == ("Lesion 2: outline edited by the reader.",)
    assert liver_user.panel.case.segmentationNode.GetClosedSurfaceInternalRepresentation(getSegmentID(2))
    liver_user.select_row(0)
    queue_dialog_answers(True)
    liver_user.click_widget(ui.removeButton)
    assert len(liver_user.read_table_rows()) == 2


def test_default_review_is_stored_with_all_fields(liver_user):
    case = create_phantom_liver_case(liver_user)
    assert json.loads(case.node.GetParameter("Review")).keys() == vars(case.reviewType()).keys()


def test_newer_format_is_rejected_and_preserved(liver_user):
    case = create_phantom_liver_case(liver_user)
    case.node.SetParameter("FormatVersion", "2")
    liver_user.wait_until_idle()
    assert "newer LesionCAD" in liver_user.ui.messageLabel.text
    assert not liver_user.read_table_rows()
    queue_dialog_answers(False)
    liver_user.click_widget(liver_user.ui.mainButton)
    assert case.node.GetParameter("FormatVersion") == "2"


def test_review_with_unknown_key_is_rejected(liver_user):
    create_phantom_liver_case(liver_user).node.SetParameter("Review", '{"lesions": {"2": {"ablated": true}}}')
    liver_user.wait_until_idle()
    assert "unknown key 'ablated'" in liver_user.ui.messageLabel.text
    assert not liver_user.read_table_rows()


def test_patient_identity_is_exported_but_not_stored_in_scene(liver_user, dicom_case, tmp_path):
    assert liver_user.read_table_rows()[0]["Image"].isdecimal()
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    assert (
        hierarchy.GetItemName(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(dicom_case.segmentationNode)))
        == "Patient"
    )
    erase_part_of_lesion(liver_user)
    liver_user.click_widget(liver_user.ui.dicomBox)
    (directory,) = export_case(liver_user, tmp_path / "out")
    liver_user.click_widget(liver_user.ui.dicomBox)
    report = (directory / "report.html").read_text()
    assert "Müller" in report
    assert "outline edited by the reader" in report
    assert pydicom.dcmread(directory / "segmentation.dcm").PatientID == "P-001"
    volumes = [lesion["volume_mm3"] for lesion in json.loads((directory / "result.json").read_text())["lesions"]]
    assert volumes == pytest.approx([lesion.volume_mm3 for lesion in dicom_case.findings.lesions])
    assert load_liver(directory, tmp_path / "dicom").edit_log == ("Lesion 2: outline edited by the reader.",)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "case.mrb"))
    with zipfile.ZipFile(tmp_path / "case.mrb") as bundle:
        assert not [name for name in bundle.namelist() if b"P-001" in bundle.read(name)]


def test_anonymous_export_uses_new_directory_without_identity(liver_user, dicom_case, tmp_path):
    export_case(liver_user, tmp_path / "out")
    liver_user.click_widget(liver_user.ui.identifyBox)
    anonymous, named = export_case(liver_user, tmp_path / "out")
    assert not liver_user.ui.dicomBox.enabled
    liver_user.click_widget(liver_user.ui.identifyBox)
    assert b"P-001" in (named / "lesions.csv").read_bytes()
    assert not [file.name for file in anonymous.rglob("*") if file.is_file() and b"P-001" in file.read_bytes()]


def test_dicom_export_of_moved_volume_writes_only_other_files(liver_user, dicom_case, tmp_path):
    image = liver_user.read_table_rows()[0]["Image"]
    shift = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(shift, np.eye(4) + 30 * np.outer((0, 0, 1, 0), (0, 0, 0, 1)))
    dicom_case.volumeNode.SetAndObserveTransformNodeID(shift.GetID())
    liver_user.wait_until_idle()
    assert liver_user.read_table_rows()[0]["Image"] == image
    liver_user.click_widget(liver_user.ui.dicomBox)
    (directory,) = export_case(liver_user, tmp_path / "out")
    message = liver_user.ui.messageLabel.text
    liver_user.click_widget(liver_user.ui.dicomBox)
    assert {file.suffix for file in directory.glob("[!.]*")} == {".csv", ".html", ".json", ".nrrd", ".pdf"}
    assert "no longer lies on its DICOM images" in message
    assert str(directory) in message
    assert liver_user.ui.openReportButton.enabled


def test_relative_export_path_uses_slicer_working_directory(liver_user, tmp_path, monkeypatch):
    case = create_phantom_liver_case(liver_user)
    monkeypatch.chdir(tmp_path)
    report_path = liver_user.logic.run(liver_user.logic.export(case, Path("reports")))
    assert list(tmp_path.glob("reports/*/report.html")) == [report_path]


def test_copy_button_copies_impression(liver_user):
    create_phantom_liver_case(liver_user)
    liver_user.click_widget(liver_user.ui.copyButton)
    assert slicer.app.clipboard().text() == liver_user.ui.impressionLabel.text != ""


def test_model_directory_is_validated_and_survives_scene_close(liver_user, scene, tmp_path):
    queue_dialog_answers(tmp_path)
    liver_user.click_widget(liver_user.ui.modelDirectoryButton)
    assert "holds no model" in liver_user.ui.messageLabel.text
    (tmp_path / "liver-locator").mkdir()
    (tmp_path / "liver-locator/card.json").write_text("{}")
    queue_dialog_answers(tmp_path)
    liver_user.click_widget(liver_user.ui.modelDirectoryButton)
    scene.Clear(0)
    scene_volumes.addVolumeNode(get_abdomen_phantom().ct, "CT")
    liver_user.wait_until_idle()
    liver_user.click_widget(liver_user.ui.mainButton)
    assert str(tmp_path) in liver_user.ui.messageLabel.text
    liver_user.click_widget(liver_user.ui.shippedModelsButton)
    assert liver_user.logic.modelDirectory is None


def test_study_date_survives_missing_dicom_database_entry(liver_user, dicom_case, tmp_path):
    study = dicom_case.findings.study
    slicer.dicomDatabase._files.clear()
    liver_user.save_and_reopen_scene(tmp_path / "shared.mrb")
    (directory,) = export_case(liver_user, tmp_path / "out")
    assert json.loads((directory / "result.json").read_text())["study"]["study_date"] == "2024-01-31"
    erase_part_of_lesion(liver_user)
    assert liver_user.panel.case.findings.study == study


def count_nodes():
    classes = "vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode", "vtkMRMLTableNode"
    return [len(list(iterateCaseNodes())), *(len(slicer.util.getNodesByClass(name)) for name in classes)]


def test_deleting_volume_removes_only_its_case(liver_user, scene):
    kept = create_phantom_liver_case(liver_user)
    expected = count_nodes()
    deleted = create_phantom_liver_case(liver_user)
    application.select_module(None)
    scene.RemoveNode(deleted.volumeNode)
    liver_user.wait_until_idle()
    assert count_nodes() == expected
    assert list(iterateCaseNodes()) == [kept.node]


def test_deleting_volume_keeps_other_segments(liver_user, scene):
    case = create_phantom_liver_case(liver_user)
    segmentation = case.segmentationNode
    segmentation.GetSegmentation().AddEmptySegment("Spleen")
    scene.RemoveNode(case.volumeNode)
    liver_user.wait_until_idle()
    assert count_nodes() == [0, 1, 0, 0]
    assert list(segmentation.GetSegmentation().GetSegmentIDs()) == ["Spleen"]


def test_deleting_prior_withdraws_confirmation(liver_user, scene):
    prior, case, logic = create_phantom_liver_case(liver_user), create_phantom_liver_case(liver_user), liver_user.logic
    logic.run(logic.setPriorVolume(case, prior.volumeNode))
    logic.changeReview(case, confirmed=True, prior_is_baseline=True)
    findings = case.findings
    scene.RemoveNode(prior.volumeNode)
    liver_user.wait_until_idle()
    assert list(iterateCaseNodes()) == [case.node]
    assert case.findings == findings
    assert case.review == case.reviewType()
    liver_user.click_widget(liver_user.ui.confirmedBox)
    liver_user.click_widget(liver_user.ui.planeButton)
    liver_user.click_in_view((-37, 0, -30))
    assert case.review.confirmed


def test_reload_stops_old_panel_and_enters_new_panel(liver_user, monkeypatch):
    case, old_panel, shown_cases = create_phantom_liver_case(liver_user), liver_user.panel, []
    new_panel = application.reload_module("LiverSeg")
    monkeypatch.setattr(old_panel, "updateWidgets", shown_cases.append)
    new_panel.ui.volumeSelector.setCurrentNode(case.volumeNode)
    other = scene_volumes.addVolumeNode(get_abdomen_phantom().ct, "Other")
    slicer.util.setSliceViewerLayers(background=other)
    wait_until(lambda: new_panel.volumeNode is other, timeout_seconds=5)
    slicer.mrmlScene.RemoveNode(case.volumeNode)
    PanelDriver("LiverSeg")
    assert not old_panel.sceneObserver.isPending
    assert shown_cases == []


def test_segment_editor_opens_selected_case_segmentation(liver_user):
    create_phantom_liver_case(liver_user)
    case = create_phantom_liver_case(liver_user)
    liver_user.panel.editLesionSegment(case, 2)
    assert application.get_module_widget("SegmentEditor")._segmentation_on_enter is case.segmentationNode


def test_ruler_caption_matches_table_length(liver_user):
    create_phantom_liver_case(liver_user)
    row = liver_user.read_table_rows()[0]
    ruler = slicer.util.getNode(row["Name"])
    assert not ruler.GetDisplayNode().GetPropertiesLabelVisibility()
    right_end_index = min((0, 1), key=lambda index: ruler.GetNthControlPointPositionWorld(index)[0])
    assert ruler.GetNthControlPointLabel(right_end_index) == f"{row['Name']}: {row['Long axis (mm)']} mm"
