"""Free text, signing and the DICOM database, tested through LiverSeg."""

import json

import pydicom
import slicer
from ThyroidUSLib.scene import exam

from lesioncad.guidelines.tirads import Composition, Worksheet
from Testing.slicer_modules import thyroid_cases
from Testing.slicer_modules.liver_cases import create_phantom_liver_case
from Testing.slicer_modules.test_layout import open_thyroid_exam
from Testing.slicer_modules.test_panel import dicom_case, erase_part_of_lesion, export_case  # noqa: F401


def sign_report(user):
    user.click_widget(user.ui.confirmedBox)
    user.enter_text(user.ui.readerLine, "Dr A")
    user.click_widget(user.ui.signButton)


def test_signed_report_survives_scene_and_is_exported(liver_user, tmp_path):
    ui = liver_user.ui
    create_phantom_liver_case(liver_user)
    assert not ui.signButton.enabled
    liver_user.enter_text(ui.impressionAdditionEdit, "Discussed with the surgeon.")
    sign_report(liver_user)
    liver_user.save_and_reopen_scene(tmp_path / "case.mrb")
    assert ui.signatureLabel.text.startswith("Signed by Dr A on ")
    assert slicer.app.userSettings().value("LesionCAD/Reader") == "Dr A"
    (directory,) = export_case(liver_user, tmp_path / "out")
    record = json.loads((directory / "result.json").read_bytes())
    assert record["signature"]["reader"] == "Dr A"
    assert "Discussed with the surgeon." in record["impression"]
    assert record["impression"] == ui.impressionLabel.text


def test_changes_withdraw_signature_even_if_reverted(liver_user):
    ui = liver_user.ui
    case = create_phantom_liver_case(liver_user)
    sign_report(liver_user)
    liver_user.click_widget(ui.confirmedBox)
    liver_user.click_widget(ui.confirmedBox)
    assert not ui.signatureLabel.text
    liver_user.click_widget(ui.signButton)
    liver_user.enter_text(ui.indicationEdit, "Staging")
    assert not ui.signatureLabel.text
    liver_user.click_widget(ui.signButton)
    assert ui.signatureLabel.text
    erase_part_of_lesion(liver_user)
    assert liver_user.logic.updateSignature(case, liver_user.logic.advice(case)) is None
    assert liver_user.logic.getFreeText(case).indication == "Staging"


def test_images_of_exam_share_text_and_signature():
    user = open_thyroid_exam()
    first_case, ui = user.panel.case, user.ui
    user.enter_text(ui.indicationEdit, "Goitre")
    other_volume = next(
        node for node in exam.getExamVolumes(first_case.volumeNode) if node is not first_case.volumeNode
    )
    thyroid_cases.select_volume(user, other_volume)
    thyroid_cases.draw_ellipse_nodule(user, (220, 165), 170, 120)
    assert ui.indicationEdit.plainText == "Goitre"
    worksheet = Worksheet(Composition.SPONGIFORM)
    for case in user.logic.getReportCases(first_case):
        user.logic.changeLesion(case, case.findings.nodules[0].label, worksheet=worksheet)
    user.wait_until_idle()
    sign_report(user)
    thyroid_cases.select_volume(user, first_case.volumeNode)
    assert ui.signatureLabel.text.startswith("Signed by Dr A")


def test_database_box_adds_exported_objects(liver_user, dicom_case, tmp_path):  # noqa: F811
    liver_user.click_widget(liver_user.ui.databaseBox)
    (directory,) = export_case(liver_user, tmp_path / "out")
    liver_user.click_widget(liver_user.ui.databaseBox)
    uids = [pydicom.dcmread(path).SOPInstanceUID for path in directory.glob("*.dcm")]
    assert len(uids) == 3
    assert all(map(slicer.dicomDatabase.fileForInstance, uids))
    assert directory.name.startswith("LiverSeg-P-001-")
