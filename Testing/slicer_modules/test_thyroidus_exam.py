"""ThyroidUS on an exam of several images: membership, confirmation, sizes, the gland and follow-up."""

import json

import numpy as np
import pytest
import slicer
from PIL import Image
from PySide6 import QtCore, QtTest

from Testing.helpers.ultrasound_files import create_region_item, write_ultrasound_dicom, write_video_clip
from Testing.slicer_host.application import select_module
from Testing.slicer_host.user import PanelDriver, queue_dialog_answers
from Testing.slicer_modules.thyroid_cases import (
    add_frames_volume,
    click_choice,
    click_two_points,
    complete_worksheet,
    draw_ellipse_nodule,
    get_neck_phantom,
    get_pixel_position_lps_mm,
    load_volume_file,
    select_volume,
)

CENTRE = 220, 165


@pytest.fixture
def user():
    return PanelDriver("ThyroidUS")


def write_study(directory, image_count, study_uid="1.2.3"):
    regions, tags = [create_region_item((0, 0, 439, 359), 0.1)], {"StudyInstanceUID": study_uid, "PatientID": "A"}
    frames = get_neck_phantom().frame_yx[None]
    return [
        write_ultrasound_dicom(directory / f"{study_uid}-{index}.dcm", np.roll(frames, index, 2), regions, **tags)
        for index in range(image_count)
    ]


def click_thumbnail(user, index):
    thumbnails = user.ui.thumbnailList._target
    position = thumbnails.visualItemRect(thumbnails.item(index)).center()
    QtTest.QTest.mouseClick(thumbnails.viewport(), QtCore.Qt.MouseButton.LeftButton, pos=position)
    user.wait_until_idle()


def add_image(user, text):
    box = user.ui.addImageBox._target
    box.activated.emit(box.findText(text))
    user.wait_until_idle()


def add_tr5_nodule(user, width_px=170):
    draw_ellipse_nodule(user, CENTRE, width_px, 90)
    click_choice(user, user.ui.planeButtons, "Transverse")
    complete_worksheet(user)
    user.click_widget(user.ui.punctateBox)


def export_result(user, directory):
    queue_dialog_answers(directory)
    user.click_widget(user.ui.exportButton)
    (result_file,) = directory.glob("*/result.json")
    return result_file.parent, json.loads(result_file.read_text())


def test_images_of_one_study_share_one_impression_and_biopsy_limit(user, tmp_path):
    volumes = list(map(load_volume_file, write_study(tmp_path, 3)))
    other_study_volume = load_volume_file(write_study(tmp_path, 1, "1.2.4")[0])
    for volume, width_px in zip(volumes, (170, 120, 150), strict=True):
        select_volume(user, volume)
        add_tr5_nodule(user, width_px)
    assert user.ui.impressionLabel.text.startswith("Provisional")
    user.click_widget(user.ui.confirmedBox)
    impression = user.ui.impressionLabel.text
    assert "Recommendation: Nodules 1, 3: Fine-needle aspiration biopsy. Nodule 2: " in impression
    directory, result = export_result(user, tmp_path / "out")
    assert result["impression"] == impression
    assert len(list(directory.glob("*.seg.nrrd"))) == 3
    add_image(user, other_study_volume.GetName())
    assert "another study" in user.ui.messageLabel.text

    user.save_and_reopen_scene(tmp_path / "scene.mrb")
    select_volume(user, slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")[0])
    assert user.ui.impressionLabel.text == impression
    slicer.mrmlScene.RemoveNode(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")[2])
    user.wait_until_idle()
    assert not user.ui.confirmedBox.checked


def test_headerless_image_is_flagged_until_it_is_added(user):
    select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None], "First"))
    add_tr5_nodule(user)
    select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None], "Second"))
    draw_ellipse_nodule(user, CENTRE, 100, 60)
    click_choice(user, user.ui.compositionButtons, "Cystic (0)")
    user.click_widget(user.ui.confirmedBox)
    assert "First" in user.ui.otherImagesLabel.text
    add_image(user, "All without a DICOM study")
    assert user.read_table_column("TI-RADS") == ["TR5", "TR1"]
    assert not user.ui.otherImagesLabel.visible
    assert not user.ui.confirmedBox.checked
    user.click_widget(user.ui.removeImageButton)
    assert user.read_table_column("TI-RADS") == ["TR1"]


def test_nodule_in_two_planes_is_confirmed_in_twelve_clicks(user, tmp_path):
    """A drag counts as one click. Exporting takes two more."""
    ui, (x0, y0, x1, y1) = user.ui, get_neck_phantom().box_xyxy
    first_volume, _ = map(load_volume_file, write_study(tmp_path, 2))
    select_volume(user, first_volume)

    def drag_box():
        click_mouse(get_pixel_position_lps_mm(user, x0, y0), drag_to=get_pixel_position_lps_mm(user, x1, y1))

    clicks = [
        lambda: user.click_widget(ui.mainButton),
        drag_box,
        lambda: click_choice(user, ui.planeButtons, "Transverse"),
        lambda: click_thumbnail(user, 1),
        lambda: user.click_widget(ui.otherPlaneButton),
        drag_box,
        lambda: click_choice(user, ui.locationButtons, "Left mid"),
        lambda: click_choice(user, ui.compositionButtons, "Solid (2)"),
        lambda: click_choice(user, ui.echogenicityButtons, "Hypoechoic (2)"),
        lambda: click_choice(user, ui.marginButtons, "Smooth (0)"),
        lambda: user.click_widget(ui.noFociBox),
        lambda: user.click_widget(ui.confirmedBox),
    ]
    with user.use_real_mouse_events() as click_mouse:
        for click in clicks:
            click()
    assert user.read_table_column("Name") == ["Nodule 1a", "Nodule 1b"]
    assert user.read_table_column("Plane") == ["transverse", "longitudinal"]
    assert ui.impressionLabel.text.startswith("Nodule 1, left mid: ")
    assert ui.impressionLabel.text.endswith("biopsy indicated.\nRecommendation: Fine-needle aspiration biopsy.")


def test_opened_directory_is_one_exam_with_calibration_and_clip(user, tmp_path):
    write_study(tmp_path, 1)
    frame = get_neck_phantom().frame_yx
    Image.fromarray(frame).save(tmp_path / "still.png")
    write_video_clip(tmp_path / "clip.avi", np.stack([frame] * 3))
    queue_dialog_answers(tmp_path)
    user.click_widget(user.ui.openExamButton)
    assert user.ui.thumbnailList.count == 3
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    assert "from a DICOM" in user.ui.scaleLabel.text
    click_thumbnail(user, 1)
    assert user.ui.frameLabel.text.endswith("(0-2)")


def test_sizes_guideline_gland_and_follow_up_reach_impression(user, tmp_path):
    ui = user.ui
    select_volume(user, add_frames_volume(get_neck_phantom().frame_yx[None]))
    draw_ellipse_nodule(user, CENTRE, 170, 120)
    user.enter_text(ui.pixelSpin, 0.1)
    click_choice(user, ui.planeButtons, "Transverse")
    click_choice(user, ui.locationButtons, "Right upper")
    complete_worksheet(user)
    click_two_points(user, ui.longAxisButton, 150, 165, 280, 165)
    user.enter_text(ui.noduleLengthSpin, 10)
    assert "10 x 13 x 12 mm" in ui.levelLabel.text
    prior_directory, _ = export_result(user, tmp_path)

    user.enter_text(ui.noduleLengthSpin, 15)
    queue_dialog_answers(prior_directory)
    user.click_widget(ui.priorButton)
    user.select_option(ui.guidelineBox, "EU-TIRADS")
    for box, size_mm in ((ui.rightLengthSpin, 50), (ui.rightWidthSpin, 20), (ui.rightDepthSpin, 18)):
        user.enter_text(box, size_mm)
    user.select_option(ui.lymphNodesBox, "None")
    user.click_widget(ui.confirmedBox)
    assert ui.impressionLabel.text.splitlines() == [
        "Nodule 1, right upper: solid, hypoechoic, wider-than-tall, smooth margin; 15 x 13 x 12 mm (length x width x "
        "depth), 1.2 mL. EU-TIRADS 4, follow-up indicated. Significant growth (prior 10 x 13 x 11.9 mm, now 15 x 13 "
        "x 11.9 mm, volume +50%). ACR level unchanged.",
        "No suspicious cervical lymph node.",
        "Gland: right lobe 9.4 mL (ellipsoid formula, 0.524).",
        "Recommendation: Follow-up ultrasound in 1 year.",
    ]


def test_layout_is_one_up_until_module_is_left():
    select_module(None)
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    select_module("ThyroidUS")
    assert slicer.app.layoutManager().layout == slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView
    select_module(None)
    assert slicer.app.layoutManager().layout == slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
