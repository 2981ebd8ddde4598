"""LiverSeg's panel, through its real buttons."""

from dataclasses import replace

import numpy as np
import pytest
import slicer

from lesioncad.images.volume import create_label_map
from lesioncad.liver.analysis import segment_and_measure_liver
from lesioncad.phantoms.abdomen import DEFAULT_TUMOURS
from lesioncad.slicer_common.scene import markups, volumes
from lesioncad.slicer_common.scene.segmentations import getSegmentID
from Testing.helpers.geometry import create_ellipsoid_mask
from Testing.slicer_host import application
from Testing.slicer_host.user import queue_dialog_answers
from Testing.slicer_modules import tasks
from Testing.slicer_modules.liver_cases import create_liver_case, create_phantom_liver_case, get_abdomen_phantom


def create_sphere_voxels(centre_lps_mm, diameter_mm):
    return create_ellipsoid_mask(get_abdomen_phantom().ct.grid, centre_lps_mm, [diameter_mm] * 3).voxels_kji


def test_main_button_matches_api_findings(liver_user):
    volume = volumes.addVolumeNode(get_abdomen_phantom().ct, "Abdomen")
    liver_user.wait_until_idle()
    assert volume.GetDisplayNode().GetWindow() == 200
    assert volume.GetDisplayNode().GetLevel() == 80
    liver_user.click_widget(liver_user.ui.mainButton)
    case, expected = liver_user.panel.case, segment_and_measure_liver(get_abdomen_phantom().ct).findings
    assert case.findings.liver == expected.liver
    assert case.findings.lesions == expected.lesions
    assert len(liver_user.read_table_rows()) == len(expected.lesions) == case.getOwnedNode("Table").GetNumberOfRows()


def test_segments_have_terminology_and_surfaces(liver_user):
    case = create_phantom_liver_case(liver_user)
    for label, code in ((1, "SCT^10200004^Liver"), (2, "SCT^4147007^Mass")):
        assert code in case.segmentationNode.GetSegmentation().GetSegment(getSegmentID(label)).GetTerminology()
        assert (
            case.segmentationNode.GetClosedSurfaceInternalRepresentation(getSegmentID(label)).GetNumberOfPoints() > 100
        )


@pytest.mark.parametrize(
    ("offset", "modality", "expected_error"), [(1100, "", "not Hounsfield"), (0, "MR", "MR series")]
)
def test_non_ct_volume_is_rejected(liver_user, scene, offset, modality, expected_error):
    volume = volumes.addVolumeNode(
        get_abdomen_phantom().ct.replace_voxels(get_abdomen_phantom().ct.voxels_kji + offset), "Scan"
    )
    hierarchy = scene.GetSubjectHierarchyNode()
    hierarchy.SetItemAttribute(hierarchy.CreateItem(hierarchy.GetSceneItemID(), volume), "DICOM.Modality", modality)
    liver_user.wait_until_idle()
    liver_user.click_widget(liver_user.ui.mainButton)
    assert expected_error in liver_user.ui.messageLabel.text
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_selecting_row_centres_views_on_lesion(liver_user):
    case = create_phantom_liver_case(liver_user)
    liver_user.select_row(1)
    red = slicer.app.applicationLogic().GetSliceLogicByLayoutName("Red").GetSliceNode()
    centre = volumes.swapRasAndLps(slicer.util.arrayFromVTKMatrix(red.GetSliceToRAS())[:3, 3])
    assert centre == pytest.approx(DEFAULT_TUMOURS[1].centre_lps_mm, abs=3)
    ruler, long = slicer.util.getNode("Lesion 3"), case.findings.lesions[1].axes.long
    assert markups.getControlPointsLps(ruler) == [long.start_lps_mm, long.end_lps_mm]
    middle = liver_user.render_view("Red")[210:230, 210:230].astype(int)
    assert np.median(np.ptp(middle, axis=2)) > 10, "The lesion is tinted"


def test_lesions_are_removed_and_added_by_seed_points(liver_user):
    case, ui = create_phantom_liver_case(liver_user), liver_user.ui
    liver_ml = case.findings.liver.volume_ml
    for _ in range(2):
        liver_user.select_row(0)
        liver_user.click_widget(ui.removeButton)
    assert liver_user.read_table_column("Name") == ["Lesion 4"]
    assert case.findings.liver.volume_ml == liver_ml
    liver_user.click_widget(ui.addButton)
    with liver_user.use_real_mouse_events() as click:
        for tumour in DEFAULT_TUMOURS[:2]:
            click(tumour.centre_lps_mm)
    assert liver_user.read_table_column("Name") == ["Lesion 4", "Lesion 5", "Lesion 6"]
    assert list(map(float, liver_user.read_table_column("Long axis (mm)")[1:])) == pytest.approx([38, 22], abs=4)
    for point, expected_error in (
        (DEFAULT_TUMOURS[0].centre_lps_mm, "outlined already"),
        ((150, 100, 0), "outside the liver"),
    ):
        liver_user.click_in_view(point)
        assert expected_error in ui.messageLabel.text
    liver_user.right_click_in_view()
    assert not ui.addButton.checked
    assert len(liver_user.read_table_rows()) == 3
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")


def test_segment_edits_update_measurements_and_withdraw_confirmation(liver_user):
    case, ui = create_phantom_liver_case(liver_user), liver_user.ui
    liver_user.click_widget(ui.confirmedBox)
    assert "Provisional" not in ui.impressionLabel.text
    liver_ml = case.findings.liver.volume_ml
    liver_user.paint_segment(getSegmentID(3), create_sphere_voxels(DEFAULT_TUMOURS[1].centre_lps_mm, 30))
    assert float(liver_user.read_table_column("Long axis (mm)")[1]) == pytest.approx(30, abs=1.5)
    assert "Provisional" in ui.impressionLabel.text
    liver_user.paint_segment(getSegmentID(4), create_sphere_voxels(DEFAULT_TUMOURS[2].centre_lps_mm, 30), erase=True)
    case.segmentationNode.RemoveSegment(getSegmentID(2))
    liver_user.wait_until_idle()
    assert liver_user.read_table_column("Name") == ["Lesion 3"]
    assert (
        case.getOwnedNode("Table").GetNumberOfRows() == len(slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")) == 1
    )
    liver_user.select_row(0)
    queue_dialog_answers(True)
    liver_user.click_widget(ui.removeButton)
    assert case.findings.liver.volume_ml == pytest.approx(liver_ml), "What was painted as lesion is liver again"


def test_missing_liver_segment_hides_measurements(liver_user):
    case = create_phantom_liver_case(liver_user)
    liver = slicer.vtkSegment()
    liver.DeepCopy(case.segmentationNode.GetSegmentation().GetSegment(getSegmentID(1)))
    case.segmentationNode.RemoveSegment(getSegmentID(1))
    liver_user.wait_until_idle()
    assert "liver's segment is empty" in liver_user.ui.messageLabel.text
    assert not liver_user.read_table_rows()
    assert not liver_user.ui.impressionLabel.text
    assert case.getOwnedNode("Table").GetNumberOfRows() == 0
    case.segmentationNode.GetSegmentation().AddSegment(liver, getSegmentID(1))  # Undo.
    liver_user.wait_until_idle()
    assert len(liver_user.read_table_rows()) == 3
    assert liver_user.ui.messageLabel.text == ""


def test_drawn_lesion_is_counted_but_other_segment_is_not(liver_user):
    case = create_phantom_liver_case(liver_user)
    liver_user.click_widget(liver_user.ui.drawButton)
    editor = application.get_module_widget("SegmentEditor").editor
    assert editor._segmentation == case.segmentationNode
    assert editor._volume == case.volumeNode
    assert editor._segment_id == getSegmentID(5)
    liver_user.paint_segment(getSegmentID(5), create_sphere_voxels((-70, 40, -30), 14))
    liver_user.paint_segment(
        case.segmentationNode.GetSegmentation().AddEmptySegment("", "Aorta"), create_sphere_voxels((10, 30, -30), 20)
    )
    application.select_module("LiverSeg")
    assert liver_user.read_table_column("Name") == ["Lesion 2", "Lesion 3", "Lesion 4", "Lesion 5"]
    assert "not counted" in liver_user.ui.hintLabel.text
    assert "Lesion 5: added." in liver_user.logic.buildEditLog(case)


def test_benign_lesion_is_excluded_from_burden_recist_and_milan(liver_user):
    create_phantom_liver_case(liver_user)
    ui = liver_user.ui
    assert not ui.milanLabel.text
    liver_user.click_widget(ui.carcinomaBox)
    assert ui.milanLabel.text.startswith("Milan size and number beyond")
    liver_user.select_row(0)
    liver_user.click_widget(ui.benignBox)
    liver_user.select_option(ui.couinaudBox, "VII")
    assert liver_user.read_table_column("Status") == ["benign", "target", "target"]
    assert liver_user.read_table_column("Seg.")[0] == "VII"
    assert ui.milanLabel.text.startswith("Milan size and number within")
    assert "vascular invasion" in ui.milanLabel.text
    assert "Tumour volume: 7." in ui.liverLabel.text


def test_recist_compares_targets_with_baseline_and_nadir(liver_user):
    create_phantom_liver_case(liver_user)
    ui = liver_user.ui
    liver_user.select_row(1)
    liver_user.click_widget(ui.targetBox)
    liver_user.enter_text(ui.baselineSpin, 100)
    liver_user.enter_text(ui.nadirSpin, 60)
    assert "partial response" in ui.recistLabel.text
    liver_user.enter_text(ui.nadirSpin, 25)
    assert "progressive disease" in ui.recistLabel.text
    liver_user.click_widget(ui.proposeButton)
    assert liver_user.read_table_column("Status") == ["target", "target", ""]
    assert "disease" not in ui.recistLabel.text
    liver_user.click_widget(ui.acceptButton)
    assert "progressive disease" in ui.recistLabel.text


def test_prior_scan_gives_changes_with_correctable_matches(liver_user, tmp_path):
    prior_case = create_phantom_liver_case(
        liver_user, get_abdomen_phantom((replace(DEFAULT_TUMOURS[0], diameter_mm=26), DEFAULT_TUMOURS[1]))
    )
    create_phantom_liver_case(liver_user)
    ui, prior = liver_user.ui, liver_user.panel.priorSection.ui
    liver_user.select_node(prior.priorSelector, prior_case.volumeNode)
    liver_user.click_widget(ui.baselineBox)
    assert liver_user.read_table_column("Status") == ["target, growing", "target, stable", "new"]
    assert "progressive disease" in ui.recistLabel.text
    assert not prior_case.segmentationNode.GetDisplayVisibility()
    liver_user.enter_text(prior.priorDateLine, "03/04/2025")
    assert "year-month-day" in ui.messageLabel.text
    liver_user.enter_text(prior.priorDateLine, "2025-03-04")
    liver_user.enter_text(prior.studyDateLine, "2025-06-04")
    liver_user.select_row(2)
    liver_user.select_option(prior.matchBox, "Lesion 3 of the prior")
    assert liver_user.read_table_column("Status")[2] == "target, smaller"
    before = liver_user.read_table_rows(), ui.recistLabel.text
    liver_user.save_and_reopen_scene(tmp_path / "visits.mrb")
    assert (liver_user.read_table_rows(), ui.recistLabel.text) == before
    assert liver_user.logic.advice(liver_user.panel.case).follow_up.interval_days == 92
    slicer.mrmlScene.RemoveNode(prior.priorSelector.currentNode())
    liver_user.wait_until_idle()
    assert liver_user.read_table_column("Status") == ["target", "target", ""]


def test_remnant_follows_resection_plane(liver_user):
    case, ui, logic = create_phantom_liver_case(liver_user), liver_user.ui, liver_user.logic
    liver_user.click_widget(ui.planeButton)
    liver_user.click_in_view((-37, 0, -30))
    liver_user.enter_text(ui.heightSpin, 170)
    liver_user.enter_text(ui.weightSpin, 70)
    left = logic.computeRemnant(case)
    labels = create_label_map(
        get_abdomen_phantom().ct.grid, enumerate([get_abdomen_phantom().liver_mask, *get_abdomen_phantom().masks], 1)
    )
    parenchyma_l_mm = labels.grid.map_kji_to_lps(np.argwhere(labels.voxels_kji == 1))[:, 0]
    assert left.percent_of_functional == pytest.approx(100 * np.mean(parenchyma_l_mm > -37), abs=1)
    assert left.side == "left"
    assert left.removed == (2, 3, 4)
    assert left.smallest_margin_mm == pytest.approx(10, abs=1.5)
    assert f"Of Vauthey's standard: {100 * left.volume_ml / 1510:.0f}" in ui.resectionLabel.text
    case.getOwnedNode("Plane").SetOriginWorld(volumes.swapRasAndLps((-90, 0, -30)))
    liver_user.wait_until_idle()
    assert "Transected: Lesion 2\nIn the remnant: Lesion 3" in ui.resectionLabel.text
    liver_user.click_widget(ui.flipButton)
    assert "Side of the remnant: right" in ui.resectionLabel.text
    liver_user.click_widget(ui.removePlaneButton)
    assert not ui.resectionLabel.text


def test_truncated_liver_has_no_volume_or_burden_fraction(liver_user):
    phantom = get_abdomen_phantom()
    ct = phantom.ct.crop_to_box((slice(42, None), slice(None), slice(None)))
    create_liver_case(
        liver_user, volumes.addVolumeNode(ct, "Chest"), phantom.liver_mask.crop_to_mask(ct), phantom.masks[:2]
    )
    assert "only partly imaged" in liver_user.ui.liverLabel.text
    assert "%" not in liver_user.ui.liverLabel.text


def test_match_correction_counts_as_reader_change_of_prior(liver_user, monkeypatch):
    monkeypatch.setattr("LiverSegLib.tasks.segmentLiver", tasks.segment_fixed_liver)
    prior_case, case = create_phantom_liver_case(liver_user), create_phantom_liver_case(liver_user)
    logic, prior = liver_user.logic, liver_user.panel.priorSection.ui
    liver_user.select_node(prior.priorSelector, prior_case.volumeNode)
    assert not logic.hasReaderChanges(prior_case)
    liver_user.select_row(0)
    liver_user.select_option(prior.matchBox, "Not in the prior scan")
    assert logic.hasReaderChanges(prior_case)
    slicer.mrmlScene.RemoveNode(prior_case.segmentationNode)
    liver_user.wait_until_idle()
    liver_user.select_node(prior.priorSelector, prior_case.volumeNode)
    assert logic.getPriorCase(case) == prior_case
