"""ThyroidUS's panel, through its real buttons: segmentation, the worksheet, linked views and export."""

import json
from dataclasses import replace

import numpy as np
import pytest
import slicer

from lesioncad import analyse_thyroid
from lesioncad.guidelines.tirads import Composition, Focus, Worksheet
from lesioncad.images.ultrasound import Ultrasound
from lesioncad.images.volume import create_label_map
from lesioncad.slicer_common.scene import markups, segmentations, volumes
from Testing.slicer_host.user import PanelDriver, queue_dialog_answers
from Testing.slicer_modules.thyroid_cases import (
    add_frames_volume,
    click_choice,
    click_two_points,
    complete_worksheet,
    create_ellipse_points_xy,
    draw_ellipse_nodule,
    get_checked_choice,
    get_neck_phantom,
    get_pixel_position_lps_mm,
    place_box_prompt,
    select_volume,
    trace_contour,
)

CENTRE = 220, 165


@pytest.fixture
def user():
    user = PanelDriver("ThyroidUS")
    select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None]))
    return user


def get_segment_pixels(case, label):
    return slicer.util.arrayFromSegmentBinaryLabelmap(
        case.segmentationNode, segmentations.getSegmentID(label), case.volumeNode
    )


def export_result(user, directory):
    queue_dialog_answers(directory)
    user.click_widget(user.ui.exportButton)
    (result,) = directory.glob("*/result.json")
    return json.loads(result.read_text())


@pytest.mark.parametrize(("method", "classifier"), [("auto", "auto"), ("rbac", "knn")])
@pytest.mark.parametrize(
    "prompts", [([get_neck_phantom().box_xyxy], []), ([], [create_ellipse_points_xy(CENTRE, 185, 130)]), ([], [])]
)
def test_process_matches_api_result(user, prompts, method, classifier):
    user.logic.setOption("Method", method)
    user.logic.setOption("Classifier", classifier)
    case, image = (
        user.logic.process(user.panel.volumeNode, *prompts),
        Ultrasound.from_pixels(get_neck_phantom().frame_yx[None]),
    )
    expected = analyse_thyroid(image, prompts[0], curves_xy=prompts[1], method=method, classifier=classifier)
    assert tuple(user.logic.nodules(case)) == expected.outlines
    assert case.findings.cards == expected.result.cards
    assert user.logic.advice(case) == expected.advice
    for nodule, mask in zip(expected.outlines, expected.result.masks, strict=True):
        assert np.array_equal(
            get_segment_pixels(case, nodule.label), create_label_map(image.grid, [(1, mask)]).voxels_kji
        )


def test_mouse_drag_segments_colour_image(user):
    select_volume(user, add_frames_volume(np.stack([get_neck_phantom().frame_yx[None]] * 3, axis=-1), "Colour"))
    x0, y0, x1, y1 = get_neck_phantom().box_xyxy
    with user.use_real_mouse_events() as click:
        user.click_widget(user.ui.mainButton)
        click(get_pixel_position_lps_mm(user, x1, y0), drag_to=get_pixel_position_lps_mm(user, x0, y1))
    (nodule,) = user.panel.case.findings.nodules
    np.testing.assert_allclose([*nodule.centre_xy, nodule.long_axis_px], [*CENTRE, 170], atol=20)
    assert not user.ui.mainButton.checked
    assert [node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode")] == ["Nodule 1"]


def test_right_click_cancels_box_prompt(user):
    user.click_widget(user.ui.mainButton)
    user.click_in_view(get_pixel_position_lps_mm(user, 100, 100))
    assert "Drag a box" in user.ui.stepLabel.text
    user.right_click_in_view()
    assert not user.ui.mainButton.checked
    assert user.panel.case is None
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")


def test_approximate_contour_converges_to_boundary(user):
    user.select_option(user.ui.methodBox, "RBAC (an active contour)")
    trace_contour(user, create_ellipse_points_xy(CENTRE, 186, 132, 8))
    assert user.panel.case.findings.nodules[0].long_axis_px == pytest.approx(170, abs=12)


def test_second_box_replaces_segment_and_keeps_worksheet(user):
    place_box_prompt(user, get_neck_phantom().box_xyxy)
    click_choice(user, user.ui.compositionButtons, "Spongiform (0)")
    before = get_segment_pixels(user.panel.case, 1)
    user.select_option(user.ui.methodBox, "RBAC (an active contour)")
    place_box_prompt(user, get_neck_phantom().box_xyxy)
    assert user.read_table_column("TI-RADS") == ["TR1"]
    assert not np.array_equal(get_segment_pixels(user.panel.case, 1), before)
    assert not user.logic.buildEditLog(user.panel.case)


def test_drawn_segment_survives_box_prompt_and_detection(user):
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    before = get_segment_pixels(user.panel.case, 1)
    place_box_prompt(user, get_neck_phantom().box_xyxy)
    assert "Remove it first" in user.ui.messageLabel.text
    user.click_widget(user.ui.searchButton)
    assert np.array_equal(get_segment_pixels(user.panel.case, 1), before)
    assert user.panel.case.findings.searched_frame == 0


def test_contour_editing_changes_segment_only_after_drag(user):
    place_box_prompt(user, get_neck_phantom().box_xyxy)
    case, ui = user.panel.case, user.ui
    before = get_segment_pixels(case, 1)
    user.click_widget(ui.adjustButton)
    user.click_widget(ui.adjustButton)
    assert np.array_equal(get_segment_pixels(case, 1), before)

    user.click_widget(ui.adjustButton)
    rightmost = max(markups.getControlPointsLps(case.getOwnedNode("Curve")))
    with user.use_real_mouse_events() as click:
        click(rightmost, drag_to=np.add(rightmost, (30, 0, 0)))
    assert case.findings.nodules[0].box[2] == pytest.approx(rightmost[0] + 30, abs=3)
    assert user.logic.buildEditLog(case) == ("Nodule 1: outline edited by the reader.",)
    user.click_widget(ui.editButton)
    assert not case.getOwnedNode("Curve")


def test_painting_updates_size(user):
    draw_ellipse_nodule(user, CENTRE, 100, 60)
    stroke = np.zeros((1, *get_neck_phantom().frame_yx.shape), bool)
    stroke[0, 160:170, 220:320] = True
    user.paint_segment(segmentations.getSegmentID(1), stroke)
    assert user.read_table_column("This view")[0].startswith(("149", "150"))


def test_empty_contour_keeps_segment(user):
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    user.click_widget(user.ui.adjustButton)
    before = user.read_table_rows()
    user.panel.case.getOwnedNode("Curve").RemoveAllControlPoints()
    user.wait_until_idle()
    assert user.read_table_rows() == before


def test_worksheet_answers_determine_score(user):
    ui = user.ui
    draw_ellipse_nodule(user, CENTRE, 120, 90)
    user.enter_text(ui.pixelSpin, 0.1)
    assert "(incomplete)" in ui.levelLabel.text
    complete_worksheet(user)
    assert ui.adviceLabel.text.endswith("assessed: shape.")
    click_choice(user, ui.planeButtons, "Transverse")
    assert ui.levelLabel.text == "TR4 (4 points), at least 12 mm"
    assert ui.shapeBox.currentText == "Measured: wider than tall (0)"
    assert "Biopsy is not ruled out" in ui.adviceLabel.text
    user.click_widget(ui.punctateBox)
    user.click_widget(ui.rimBox)
    assert ui.levelLabel.text[:14] == "TR5 (9 points)"
    assert not ui.noFociBox.checked
    assert ui.adviceLabel.text == "Fine-needle aspiration biopsy."
    user.select_option(ui.shapeBox, "Taller than wide (3)")
    assert "12 points" in ui.levelLabel.text
    user.click_widget(ui.punctateBox)
    user.click_widget(ui.rimBox)
    assert ui.adviceLabel.text.endswith("assessed: foci.")
    click_choice(user, ui.compositionButtons, "Cystic (0)")
    assert user.read_table_column("TI-RADS") == ["TR1"]
    assert not ui.marginButtons.enabled


def test_suggestions_are_not_scored_until_confirmed(user):
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    case, ui, suggested = user.panel.case, user.ui, Worksheet(Composition.SOLID, foci=(Focus.PUNCTATE,))
    case.writeParameter(
        "Findings", replace(case.findings, nodules=(replace(case.findings.nodules[0], suggested=suggested),))
    )
    user.wait_until_idle()
    assert get_checked_choice(ui.compositionButtons) is None
    assert ui.suggestionLabel.text == "Suggested, not confirmed: solid; punctate"
    assert user.read_table_column("TI-RADS") == ["TR1 to TR5"]
    user.click_widget(ui.confirmButton)
    assert get_checked_choice(ui.compositionButtons) == "Solid (2)"
    assert ui.punctateBox.checked
    assert user.read_table_column("TI-RADS") == ["TR4 to TR5"]
    assert not ui.confirmButton.visible


def test_selected_classifier_shows_card_text_and_accuracy(user):
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    user.select_option(user.ui.classifierBox, "Naive Bayes")
    card = next(card for card in user.panel.case.findings.cards if card.name == "thyroid-suspicion")
    text = user.ui.suspicionLabel.text
    assert text.startswith("Classifier bayes")
    assert card.predicts[1:] in text
    assert float(text.partition("AUC ")[2][:4]) == pytest.approx(card.figures["bayes_auc"], abs=0.0051)
    assert len(user.ui.textureLabel.text.splitlines()) == 1 + 13
    assert len(user.ui.predictionsLabel.text.splitlines()) == 4
    assert "Solidity" in user.ui.shapeLabel.text


def test_two_views_in_one_image_have_separate_scales(user):
    ui = user.ui
    draw_ellipse_nodule(user, (100, 165), 130, 80)
    user.enter_text(ui.pixelSpin, 0.1)
    click_choice(user, ui.planeButtons, "Transverse")
    draw_ellipse_nodule(user, (320, 165), 100, 40)
    click_choice(user, ui.planeButtons, "Longitudinal")
    user.click_widget(ui.separateScaleBox)
    user.enter_text(ui.pixelSpin, 0.2)
    user.select_option(ui.linkedViewBox, "Another view of Nodule 1")
    complete_worksheet(user)
    assert ui.levelLabel.text == "TR4 (4 points), 20 x 13 x 8 mm, 1.1 mL"
    user.select_row(0)
    queue_dialog_answers(True)
    user.click_widget(ui.removeButton)
    user.select_row(0)
    assert get_checked_choice(ui.compositionButtons) == "Solid (2)"
    assert user.read_table_column("Name") == ["Nodule 1"]


def create_two_image_exam(user):
    ui = user.ui
    draw_ellipse_nodule(user, CENTRE, 130, 80)
    click_two_points(user, ui.lineButton, 430, 30, 430, 230)
    user.enter_text(ui.lengthSpin, 20)
    click_choice(user, ui.planeButtons, "Transverse")
    click_choice(user, ui.locationButtons, "Right lower")
    complete_worksheet(user)
    select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None], "Long"))
    assert not user.read_table_rows()
    assert not ui.exportButton.enabled
    draw_ellipse_nodule(user, CENTRE, 100, 40)
    assert user.read_table_column("Name") == ["Nodule 1"]
    assert "pixels" in ui.levelLabel.text
    user.enter_text(ui.pixelSpin, 0.2)
    click_choice(user, ui.planeButtons, "Longitudinal")
    user.select_option(ui.linkedViewBox, "Another view of Nodule 1, Neck")
    user.click_widget(ui.confirmedBox)


IMPRESSION = (
    "Nodule 1, right lower: solid, hypoechoic, wider-than-tall, smooth margin; 20 x 13 x 8 mm (length x width x "
    "depth), 1.1 mL. ACR TI-RADS TR4 (4 points), biopsy indicated.\nRecommendation: Fine-needle aspiration biopsy."
)


def test_views_in_two_images_are_exported_together(user, tmp_path):
    create_two_image_exam(user)
    user.click_widget(user.ui.copyButton)
    assert slicer.app.clipboard().text() == IMPRESSION
    user.select_row(0)
    assert user.panel.volumeNode.GetName() == "Neck"
    assert user.panel.selectedLabel == 1
    result = export_result(user, tmp_path)
    (lesion,), (other,) = result["lesions"], result["other_images"]
    assert lesion["scale_source"] == "line drawn on the scale"
    assert other["scale_source"] == "typed value"
    assert lesion["tirads_level"] == "TR4"
    assert other["view_of"] == 1


def test_deleting_second_view_leaves_lower_bound(user):
    create_two_image_exam(user)
    user.select_row(0)
    other = user.logic.getCase(slicer.util.getNode("Long"))
    slicer.mrmlScene.RemoveNode(other.segmentationNode)
    user.wait_until_idle()
    assert user.ui.levelLabel.text == "TR4 (4 points), at least 13 mm"


def test_reopened_scene_restores_exam(user, tmp_path):
    create_two_image_exam(user)
    user.click_widget(user.ui.adjustButton)
    before = user.read_table_rows()
    user.save_and_reopen_scene(tmp_path / "scene.mrb")
    select_volume(user, slicer.util.getNode("Long"))
    assert user.read_table_rows() == before
    assert user.ui.impressionLabel.text == IMPRESSION
    assert user.ui.adjustButton.checked
    user.select_row(0)
    assert user.ui.lengthSpin.value == 20
    assert get_checked_choice(user.ui.locationButtons) == "Right lower"


def test_ct_is_rejected(user):
    select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None].astype(np.int16) * 4 - 1000, "CT"))
    user.click_widget(user.ui.searchButton)
    assert "Choose an ultrasound image" in user.ui.messageLabel.text
    assert not user.panel.case


def test_nonlinear_transform_is_rejected(user):
    warp = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    user.panel.volumeNode.SetAndObserveTransformNodeID(warp.GetID())
    assert volumes.getLinearTransformToWorld(user.panel.volumeNode) is None
    user.click_widget(user.ui.mainButton)
    assert "non-linear" in user.ui.messageLabel.text
    assert not user.ui.mainButton.checked


def test_linked_label_of_deleted_image_is_not_reused(user):
    draw_ellipse_nodule(user, CENTRE, 130, 80)
    first = user.panel.case
    second_volume = select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None], "Long"))
    draw_ellipse_nodule(user, CENTRE, 100, 40)
    user.logic.run(user.logic.linkViews(first, 1, 2))
    slicer.mrmlScene.RemoveNode(second_volume)
    select_volume(user, first.volumeNode)
    draw_ellipse_nodule(user, (80, 80), 40, 30)
    assert user.read_table_column("Name") == ["Nodule 1", "Nodule 2"]
    assert [nodule.label for nodule in first.findings.nodules] == [1, 3]
