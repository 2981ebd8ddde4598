"""ThyroidUS on cines, DICOM files and turned volumes: frames, calibration and shape."""

import numpy as np
import pydicom
import pytest
import slicer
import vtk
from ThyroidUSLib.scene import frames

from lesioncad import InputError, analyse_thyroid
from lesioncad.io.ultrasound import read_ultrasound
from Testing.helpers.ultrasound_files import create_region_item, write_ultrasound_dicom
from Testing.slicer_host.user import PanelDriver, queue_dialog_answers
from Testing.slicer_modules.thyroid_cases import (
    add_frames_volume,
    add_sequence,
    click_choice,
    click_two_points,
    complete_worksheet,
    draw_ellipse_nodule,
    get_neck_phantom,
    load_volume_file,
    place_box_prompt,
    select_volume,
)

CENTRE, FULL_IMAGE_BOX = (220, 165), (0, 0, 439, 359)


@pytest.fixture
def user():
    return PanelDriver("ThyroidUS")


def create_cine():
    return np.stack([np.roll(get_neck_phantom().frame_yx, 3 * frame, axis=1) for frame in range(4)])


def get_first_view(user):
    return user.logic.advice(user.panel.case).nodules[0].views[0]


def select_frame(user, frame):
    user.ui.frameSlider.value = frame
    user.wait_until_idle()


def rotate_volume(volume, degrees):
    rotation, parent = vtk.vtkTransform(), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    rotation.RotateZ(degrees)
    parent.SetMatrixTransformToParent(rotation.GetMatrix())
    volume.SetAndObserveTransformNodeID(parent.GetID())
    return rotation


def count_overlay_pixels(user):
    """Count the pixels that segments, rulers and captions change in the red view."""
    marked = user.render_view("Red")
    shown = [
        item for item in slicer.util.getNodesByClass("vtkMRMLDisplayableNode") if not item.IsA("vtkMRMLVolumeNode")
    ]
    shown = [item for item in shown if item.GetDisplayVisibility()]
    for node in shown:
        node.SetDisplayVisibility(False)
    bare = user.render_view("Red")
    for node in shown:
        node.SetDisplayVisibility(True)
    return np.count_nonzero(marked != bare)


def test_segment_is_visible_only_on_its_frame(user):
    select_volume(user, add_frames_volume(create_cine()))
    select_frame(user, 2)
    place_box_prompt(user, get_neck_phantom().box_xyxy)
    user.click_widget(user.ui.adjustButton)
    select_frame(user, 1)
    assert count_overlay_pixels(user) == 0
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    assert [row["Frame"] for row in user.read_table_rows()] == ["2", "1"]
    select_frame(user, 3)
    assert count_overlay_pixels(user) == 0
    user.select_row(0)
    assert user.ui.frameSlider.value == 2
    assert count_overlay_pixels(user) > 500


def test_sequence_is_segmented_on_displayed_frame(user, tmp_path):
    file = write_ultrasound_dicom(tmp_path / "cine.dcm", create_cine(), [create_region_item(FULL_IMAGE_BOX, 0.1)])
    browser, proxy = add_sequence(create_cine(), file)
    select_volume(user, proxy)
    select_frame(user, 2)
    place_box_prompt(user, get_neck_phantom().box_xyxy)
    expected = analyse_thyroid(file, [get_neck_phantom().box_xyxy], frame=2)
    assert user.panel.case.findings.nodules == expected.outlines
    assert user.logic.advice(user.panel.case) == expected.advice
    assert count_overlay_pixels(user) > 500
    browser.SetSelectedItemNumber(0)
    user.wait_until_idle()
    assert user.ui.frameSlider.value == 0
    assert count_overlay_pixels(user) == 0
    select_frame(user, 3)
    assert browser.GetSelectedItemNumber() == 3

    before = user.read_table_rows()
    user.save_and_reopen_scene(tmp_path / "scene.mrb")
    select_volume(user, slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")[0])
    assert user.read_table_rows() == before


def test_closing_scene_during_prompt_or_job_leaves_no_nodes(user, scene):
    for button in (user.ui.mainButton, user.ui.searchButton):
        select_volume(user, add_sequence(create_cine())[1])
        user.click_widget(button, wait=False)
        scene.Clear(0)
        user.wait_until_idle()
        assert not user.ui.mainButton.checked
        for kind in ("Markups", "Volume", "Segmentation"):
            assert not slicer.util.getNodesByClass(f"vtkMRML{kind}Node")


def test_sequence_frames_of_different_size_have_separate_cases(user):
    browser, proxy = add_sequence([get_neck_phantom().frame_yx, get_neck_phantom().frame_yx[:300]])
    select_volume(user, proxy)
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    browser.SetSelectedItemNumber(1)
    user.wait_until_idle()
    assert user.read_table_rows() == []
    assert count_overlay_pixels(user) == 0
    browser.SetSelectedItemNumber(0)
    user.wait_until_idle()
    assert len(user.read_table_rows()) == 1


def test_node_spacing_is_not_used_as_calibration(user):
    select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None], spacing=(0.353, 0.353, 1)))
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    click_choice(user, user.ui.planeButtons, "Transverse")
    complete_worksheet(user)
    assert "not calibrated" in user.ui.adviceLabel.text
    (ruler,) = slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")
    assert " mm" not in f"{user.read_table_rows()} {ruler.GetPropertiesLabelText()} {user.ui.impressionLabel.text}"


def test_calibration_line_requires_plausible_length(user):
    ui = user.ui
    user.click_widget(ui.exampleButton)
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    click_two_points(user, ui.lineButton, 455, 30, 455, 330)
    assert "type the length" in ui.scaleLabel.text
    user.enter_text(ui.lengthSpin, 1)
    assert "in millimetres" in ui.messageLabel.text
    assert get_first_view(user).long_axis_mm is None
    user.enter_text(ui.lengthSpin, 30)
    assert get_first_view(user).long_axis_mm == pytest.approx(17, abs=0.2)
    click_two_points(user, ui.lineButton, 455, 30, 455, 130)
    assert get_first_view(user).long_axis_mm is None
    user.enter_text(ui.pixelSpin, 0.2)
    assert "typed value" in ui.scaleLabel.text
    user.click_widget(ui.clearScaleButton)
    assert "Not calibrated" in ui.scaleLabel.text


@pytest.mark.parametrize(
    ("degrees", "hardened", "ratio"), [(45, 0, 1.5), (90, 0, 1.5), (180, 1, 1.5), (90, 1, 1 / 1.5)]
)
def test_shape_and_size_survive_anisotropic_pixels_and_rotation(user, tmp_path, degrees, hardened, ratio):
    """120 x 90 pixels are 12 x 18 mm. Only a hardened rotation means that the image was stored rotated."""
    regions = [create_region_item((0, 0, 299, 359), 0.1, 0.2), create_region_item((300, 0, 439, 359), 0.3, 0.6)]
    volume = load_volume_file(write_ultrasound_dicom(tmp_path / "tall.dcm", get_neck_phantom().frame_yx[None], regions))
    rotation = rotate_volume(volume, degrees)
    if hardened:
        volume.HardenTransform()
    select_volume(user, volume)
    centre_xy = frames.mapWorldToPixels(volume, [rotation.TransformPoint(100, 165, 0)])[1][0]
    draw_ellipse_nodule(user, centre_xy, *((120, 90) if ratio > 1 else (90, 120)))
    click_choice(user, user.ui.planeButtons, "Transverse")
    assert (get_first_view(user).height_to_width, get_first_view(user).long_axis_mm) == pytest.approx(
        (ratio, 18), rel=0.025
    )
    assert ("taller than wide" in user.ui.shapeBox.currentText) == (ratio > 1)


def test_hardening_rotation_after_segmentation_keeps_rows(user):
    volume = select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None]))
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    rotate_volume(volume, 90)
    user.wait_until_idle()
    before = user.logic.buildTableRows(user.panel.case)
    volume.HardenTransform()
    user.wait_until_idle()
    assert user.logic.buildTableRows(user.panel.case) == before
    draw_ellipse_nodule(user, (60, 60), 60, 40)
    assert [item.height_to_width for item in user.panel.case.findings.nodules] == pytest.approx([0.7, 0.67], abs=0.03)


def test_edited_spacing_hides_findings_until_restored(user):
    volume = select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None]))
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    before = user.read_table_rows()
    volume.SetSpacing(0.9, 0.9, 1)
    user.wait_until_idle()
    assert user.read_table_rows() == []
    assert not user.ui.exportButton.enabled
    assert "Calibrate in this panel" in user.ui.messageLabel.text
    volume.SetSpacing(1, 1, 1)
    user.wait_until_idle()
    assert user.read_table_rows() == before


def test_dicom_image_exports_as_dicom_and_rejects_other_patient(user, tmp_path):
    for patient in "AB":
        tags = {"PatientID": patient, "SOPClassUID": pydicom.uid.UltrasoundImageStorage}
        file = write_ultrasound_dicom(
            tmp_path / f"{patient}.dcm", create_cine()[:1], [create_region_item(FULL_IMAGE_BOX, 0.1)], **tags
        )
        select_volume(user, add_sequence(create_cine()[:1], file)[1])
        draw_ellipse_nodule(user, CENTRE, 170, 120)
    user.select_option(user.ui.linkedViewBox, "Another view of Nodule 1, Cine (outlined)")
    assert "another patient" in user.ui.messageLabel.text
    assert user.ui.linkedViewBox.currentText == "A nodule of its own"
    user.click_widget(user.ui.dicomBox)
    queue_dialog_answers(tmp_path / "out")
    user.click_widget(user.ui.exportButton)
    assert "Exported" in user.ui.messageLabel.text
    user.click_widget(user.ui.dicomBox)
    written = {item.Modality: item for item in map(pydicom.dcmread, tmp_path.glob("out/*/*.dcm"))}
    assert set(written) == {"DOC", "SEG", "SR"}
    assert written["SEG"].PatientID == "B"
    assert np.argwhere(written["SEG"].pixel_array).mean(axis=0) == pytest.approx(CENTRE[::-1], abs=1)


@pytest.mark.parametrize(
    ("name", "box_xyxy", "frame", "expected_text"),
    [
        ("OBXXXX1A.dcm", (440, 260, 520, 330), 0, "Pixel size: 0.262 mm, from a DICOM"),
        ("gdcm-US-ALOKA-16.dcm", (420, 150, 540, 260), 0, "Pixel size: 0.383 mm, from a DICOM"),
        ("US1_J2KR.dcm", (250, 150, 380, 260), 0, "Not calibrated"),
        ("examples_ybr_color.dcm", (130, 70, 200, 140), 7, "resized"),
    ],
)
def test_real_dicom_files_match_api(user, real_data, tmp_path, name, box_xyxy, frame, expected_text):
    file = real_data / "thyroid/dicom" / name
    select_volume(user, load_volume_file(file))
    if user.ui.readButton.visible:
        user.click_widget(user.ui.readButton)
    select_frame(user, frame)
    user.select_option(user.ui.methodBox, "RBAC (an active contour)")
    place_box_prompt(user, box_xyxy)
    expected = analyse_thyroid(read_ultrasound(file), [box_xyxy], frame=frame, method="rbac")
    assert user.panel.case.findings.nodules == expected.outlines
    assert expected_text in user.ui.scaleLabel.text
    if name.startswith("OB"):
        click_two_points(user, user.ui.lineButton, 459, 290, 498, 301)  # The burnt-in caliper.
        user.enter_text(user.ui.lengthSpin, 10.6)
        assert get_first_view(user).long_axis_mm == pytest.approx(expected.advice.nodules[0].size.largest_mm, rel=0.005)
        user.click_widget(user.ui.clearScaleButton)
        user.save_and_reopen_scene(tmp_path / "scene.mrb")
        user.click_widget(user.ui.adjustButton)
        user.panel.case.getOwnedNode("Curve").RemoveNthControlPoint(0)
        user.wait_until_idle()
        assert expected_text in user.ui.scaleLabel.text


def test_image_without_header_cannot_link_two_patients(user, tmp_path):
    files = [
        write_ultrasound_dicom(tmp_path / f"{patient}.dcm", create_cine()[:1], PatientID=patient) for patient in "AB"
    ]
    for volume in (*map(load_volume_file, files), add_frames_volume(create_cine()[:1])):
        select_volume(user, volume)
        draw_ellipse_nodule(user, CENTRE, 170, 120)
    unnamed, first = user.panel.case, user.logic.getCase(slicer.util.getFirstNodeByName("Loaded"))
    user.logic.run(user.logic.linkViews(first, 1, 3))
    with pytest.raises(InputError, match="another patient"):
        user.logic.run(user.logic.linkViews(unnamed, 3, 2))


def test_cine_without_selected_item_starts_at_frame_0(user):
    browser, proxy = add_sequence(create_cine())
    assert browser.GetSelectedItemNumber() == -1
    select_volume(user, proxy)
    assert user.ui.frameLabel.text.startswith("Frame 0 ")
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    assert [nodule.frame for nodule in user.panel.case.findings.nodules] == [0]
