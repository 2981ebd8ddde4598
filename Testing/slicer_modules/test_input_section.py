"""Importing a segmentation, and settling a failed scan check, through the panels' controls."""

import pytest
import slicer

from lesioncad.images.measurements import compute_volume_mm3
from lesioncad.images.orientation import mirror_volume
from lesioncad.images.terminology import SegmentType
from lesioncad.slicer_common.scene import segmentations, volumes
from Testing.helpers.readings import create_chest_scan_and_result
from Testing.slicer_host.user import PanelDriver, queue_dialog_answers
from Testing.slicer_modules.liver_cases import get_abdomen_phantom


def add_segmentation_node(user, volume, masks_by_name):
    node, scan = (
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode"),
        user.logic.run(volumes.getVolumeData(volume)),
    )
    node.CreateDefaultDisplayNodes()
    for label, (name, mask) in enumerate(masks_by_name.items(), 1):
        segmentations.writeSegment(node, scan, label, SegmentType.LUNG_NODULE, mask)
        node.GetSegmentation().GetSegment(segmentations.getSegmentID(label)).SetName(name)
    return node


def use_segmentation(user, node):
    ui = user.panel.inputSection.ui
    user.select_node(ui.segmentationSelector, node)
    user.click_widget(ui.useSegmentationButton)


def test_visible_segments_become_nodules_and_the_source_is_kept():
    user, (ct, expected) = PanelDriver("NoduleCAD"), create_chest_scan_and_result()
    volume = volumes.addVolumeNode(ct, "Chest")
    node = add_segmentation_node(user, volume, {f"Segment_{index}": mask for index, mask in enumerate(expected.masks)})
    node.GetDisplayNode().SetSegmentVisibility(segmentations.getSegmentID(3), False)
    use_segmentation(user, node)
    case = user.panel.case
    assert [nodule.axes for nodule in case.findings.nodules] == [nodule.axes for nodule in expected.nodules[:2]]
    assert user.logic.buildEditLog(case) == ("Imported segmentation: the nodules were segmented in another program.",)
    assert node.GetSegmentation().GetNumberOfSegments() == 3
    queue_dialog_answers(True)
    use_segmentation(user, case.segmentationNode)
    assert "own segmentation" in user.ui.messageLabel.text


def test_a_named_liver_and_tumour_are_measured(liver_user):
    phantom = get_abdomen_phantom()
    volume = volumes.addVolumeNode(phantom.ct, "Abdomen")
    masks = {"liver_tumor": phantom.masks[0], "liver": phantom.liver_mask}
    use_segmentation(liver_user, add_segmentation_node(liver_user, volume, masks))
    [lesion] = liver_user.panel.case.findings.lesions
    assert lesion.volume_mm3 == pytest.approx(compute_volume_mm3(phantom.masks[0]))


def test_a_mirrored_volume_is_refused_until_the_reader_explains_it(liver_user):
    volume = volumes.addVolumeNode(mirror_volume(get_abdomen_phantom().ct, "left-right"), "Abdomen")
    liver_user.wait_until_idle()
    ui = liver_user.panel.inputSection.ui
    liver_user.click_widget(liver_user.ui.mainButton)
    assert "does not fit the anatomy" in liver_user.ui.messageLabel.text
    liver_user.select_option(ui.scanChecksBox, "On, with situs inversus")
    liver_user.click_widget(ui.flipVolumeButton)
    assert volumes.getLocalGrid(volume).ijk_to_lps[0, 0] > 0
    liver_user.click_widget(liver_user.ui.mainButton)
    assert "Situs inversus is declared" in liver_user.ui.messageLabel.text
