"""NoduleCAD's panel, through its real buttons."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import slicer
from PIL import Image

from lesioncad import analyse_chest
from lesioncad.images.volume import create_label_map
from lesioncad.lung.review import Setting
from lesioncad.models.names import MALIGNANCY_MODEL, NODULE_SEGMENTATION_MODEL, SPICULATION_SNP_MODEL
from lesioncad.models.store import SHIPPED_MODELS
from lesioncad.phantoms.chest import NODULE_SITES_LPS_MM, PhantomNodule
from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.scene import markups, volumes
from lesioncad.slicer_common.scene.segmentations import getSegmentID
from Testing.helpers.geometry import create_ellipsoid_mask
from Testing.slicer_host import application
from Testing.slicer_host.user import PanelDriver, queue_dialog_answers
from Testing.slicer_modules.nodule_cases import (
    DETECTION_SCORES,
    PHANTOM_NODULES,
    create_detected_case,
    get_chest_phantom,
)
from Testing.slicer_modules.tasks import run_with_fixed_candidates
from Testing.slicer_modules.thyroid_cases import click_choice

SCREENING, INCIDENTAL = "Screening (Lung-RADS v2022)", "Incidental (Fleischner 2017)"
POINTS = [nodule.centre_lps_mm for nodule in PHANTOM_NODULES]


@pytest.fixture
def user():
    return PanelDriver("NoduleCAD")


def create_sphere_mask(centre_lps_mm, diameter_mm):
    grid = get_chest_phantom().ct.grid
    near = grid.crop_to_box(
        grid.get_covering_box(grid.create_patch_grid(centre_lps_mm, (1, 1, 1), (1, 1, 1)), diameter_mm)
    )
    return create_ellipsoid_mask(near, centre_lps_mm, [diameter_mm] * 3)


def confirm_list(user):
    """Accept the candidates that are still to check, and tick the box."""
    for row in user.read_table_rows():
        if row["Status"] == "to check":
            user.logic.changeLesion(user.panel.case, int(row["No."]), accepted=True)
    user.wait_until_idle()
    user.click_widget(user.ui.confirmedBox)


def create_sphere_voxels(centre_lps_mm, diameter_mm):
    return create_label_map(
        get_chest_phantom().ct.grid, [(1, create_sphere_mask(centre_lps_mm, diameter_mm))]
    ).voxels_kji


def load_ct(user, ct=None):
    volume = volumes.addVolumeNode(ct or get_chest_phantom().ct, "Chest")
    user.wait_until_idle()
    return volume


def click_nodules(user, *points, method="MEM"):
    user.select_option(user.ui.methodBox, method)
    user.click_widget(user.ui.addButton)
    for point in points:
        user.click_in_view(point)
    user.right_click_in_view()


def set_sensitivity(user, position):
    user.ui.sensitivitySlider.value = position
    user.wait_until_idle()


def get_visible_labels(case):
    display = case.segmentationNode.GetDisplayNode()
    return [
        nodule.label for nodule in case.findings.nodules if display.GetSegmentVisibility(getSegmentID(nodule.label))
    ]


def get_view_centre_lps_mm():
    red = slicer.app.applicationLogic().GetSliceLogicByLayoutName("Red").GetSliceNode()
    return volumes.swapRasAndLps(slicer.util.arrayFromVTKMatrix(red.GetSliceToRAS())[:3, 3])


@pytest.mark.parametrize(("method", "text"), [("auto", "Automatic (3D network)"), ("gvf-snake", "GVF snake")])
def test_seed_points_match_api_nodules(user, method, text):
    display = load_ct(user).GetDisplayNode()
    assert display.GetWindow() == 1500
    assert display.GetLevel() == -600
    click_nodules(user, *POINTS[:2], method=text)
    case, expected = user.panel.case, analyse_chest(get_chest_phantom().ct, POINTS[:2], method=method).result
    assert case.findings.nodules == expected.nodules
    assert case.findings.cards == expected.cards
    assert [location[0].upper() for location in user.read_table_column("Lobe")] == ["R", "L"]
    assert "SCT^27925004^Nodule" in case.segmentationNode.GetSegmentation().GetSegment(getSegmentID(2)).GetTerminology()
    axes = expected.nodules[1].axes
    for name, ruler in (("Nodule 2", axes.long), ("Nodule 2, short axis", axes.short)):
        assert markups.getControlPointsLps(slicer.util.getNode(name)) == [ruler.start_lps_mm, ruler.end_lps_mm]
    assert user.logic.process(case.volumeNode, POINTS[:2]).findings.nodules == expected.nodules


def test_mouse_clicks_segment_nodules_and_reject_misses(user):
    load_ct(user)
    user.select_option(user.ui.methodBox, "MEM")
    user.click_widget(user.ui.addButton)
    for point, expected_error in (((0, -115, 100), "not on a nodule"), ((0, 0, 900), "outside the volume")):
        user.click_in_view(point)
        assert expected_error in user.ui.messageLabel.text
        assert not user.panel.case
    with user.use_real_mouse_events() as click:
        click(POINTS[1])
        click(POINTS[3])
    assert [nodule.mean_axis_mm for nodule in user.panel.case.findings.nodules] == pytest.approx([11, 9], abs=1.5)
    assert user.panel.selectedLabel == 2


def test_detection_matches_api_and_keeps_seeded_nodules(user, monkeypatch):
    proposed = dict(zip(POINTS, DETECTION_SCORES, strict=True))

    def analyse_with_api(points, all_candidates=False):
        arguments = {"search": True, "all_candidates": all_candidates, "method": "mem"}
        return run_with_fixed_candidates(
            None, proposed, lambda _: analyse_chest(get_chest_phantom().ct, points, **arguments)
        ).result

    load_ct(user)
    click_nodules(user, POINTS[1])
    user.select_option(user.ui.settingBox, SCREENING)
    monkeypatch.setattr("NoduleCADLib.logic.callInWorker", partial(callInWorker, run_with_fixed_candidates, proposed))
    user.click_widget(user.ui.mainButton)
    case, expected = user.panel.case, analyse_with_api(POINTS[1:2])
    assert case.findings.nodules == expected.nodules
    assert case.findings.notes == expected.notes
    assert case.findings.cards == expected.cards
    assert user.read_table_column("Status") == ["to check", "accepted", "to check"]
    assert user.panel.selectedLabel == 2
    assert "Lung-RADS" in user.ui.assessmentLabel.text
    queue_dialog_answers(False)
    user.click_widget(user.ui.mainButton)
    assert case.findings.nodules == expected.nodules
    queue_dialog_answers(True)
    user.click_widget(user.ui.mainButton)
    assert case.findings.nodules == analyse_with_api([]).nodules
    assert len(case.findings.nodules) == 3
    set_sensitivity(user, 90)
    assert case.findings.nodules == analyse_with_api([], all_candidates=True).nodules
    assert len(user.read_table_rows()) == 4


def test_scan_without_lungs_is_rejected(user):
    load_ct(
        user,
        get_chest_phantom().ct.replace_voxels(
            np.where(get_chest_phantom().ct.voxels_kji < -200, 20, get_chest_phantom().ct.voxels_kji)
        ),
    )
    user.click_widget(user.ui.mainButton)
    assert "lung" in user.ui.messageLabel.text
    assert not user.panel.case
    assert not user.ui.impressionLabel.text


def test_decision_selects_next_undecided_candidate(user):
    case, ui = create_detected_case(user), user.ui
    assert user.read_table_column("Status") == ["to check"] * 3
    assert get_visible_labels(case) == [1, 2, 3]
    user.click_widget(ui.previousButton)
    assert get_view_centre_lps_mm() == pytest.approx(POINTS[2], abs=3)
    user.click_widget(ui.nextButton)
    user.click_widget(ui.rejectButton)
    assert get_view_centre_lps_mm() == pytest.approx(POINTS[1], abs=3)
    user.click_widget(ui.acceptButton)
    assert user.read_table_column("Status") == ["to check", "rejected", "accepted"], "Nodule 3 now decides"
    assert get_visible_labels(case) == [2, 3]
    assert "Nodule 1" not in ui.impressionLabel.text
    assert not slicer.mrmlScene.GetFirstNodeByName("Nodule 1")
    user.select_row(1)
    assert get_visible_labels(case) == [1, 2, 3]
    user.click_widget(ui.acceptButton)
    assert "Nodule 1" in ui.impressionLabel.text


def test_sensitivity_slider_keeps_reviewed_candidates(user):
    case, ui = create_detected_case(user), user.ui
    findings = case.findings
    set_sensitivity(user, 90)
    assert user.read_table_column("No.") == ["1", "2", "3", "4"]
    assert get_visible_labels(case) == [1, 2, 3, 4]
    user.select_row(3)
    user.select_option(ui.lobeBox, "Left upper")
    set_sensitivity(user, 10)
    assert user.read_table_column("No.") == ["1", "4"]
    assert get_visible_labels(case) == [1, 4]
    set_sensitivity(user, 56)
    assert case.review.threshold is None, "The default's own position is the default"
    set_sensitivity(user, 0)
    user.click_widget(ui.defaultButton)
    assert user.read_table_column("No.") == ["1", "2", "3", "4"]
    assert ui.sensitivitySlider.value == 56
    assert case.findings == findings


def test_seed_point_adds_nodule_or_accepts_hidden_candidate(user):
    case = create_detected_case(user, scores=(0.9, 0.1))
    click_nodules(user, POINTS[3], POINTS[1], POINTS[1])
    assert user.read_table_column("No.") == ["1", "2", "3"]
    assert user.read_table_column("Status") == ["to check", "accepted", "accepted"]
    assert [nodule.detection_score for nodule in case.findings.nodules] == [0.9, 0.1, None]
    assert user.logic.buildEditLog(case) == ("Nodule 1: outlined by the method auto.",)


def test_hidden_candidate_takes_no_voxels_from_seeded_nodule(user):
    adjacent_mask = create_sphere_mask(np.add(POINTS[1], (9, 0, 0)), 12)
    case = create_detected_case(user, replace(get_chest_phantom(), masks=(adjacent_mask,)), scores=(0.1,))
    click_nodules(user, POINTS[1])
    (expected,) = analyse_chest(get_chest_phantom().ct, POINTS[1:2], method="mem").nodules
    assert case.findings.nodules == (replace(expected, label=2),)
    assert not user.logic.buildEditLog(case)


def test_edited_segment_is_remeasured_and_survives_seed_point(user):
    case, ui = create_detected_case(user), user.ui
    user.select_row(1)
    figures = user.logic.getNoduleFigures(case, 2)
    user.click_widget(ui.editButton)
    assert application.get_module_widget("SegmentEditor").editor._segment_id == getSegmentID(2)
    user.paint_segment(getSegmentID(2), create_sphere_voxels(POINTS[1], 36))
    application.select_module("NoduleCAD")
    edited = case.findings.nodules[1]
    assert edited.long_axis_mm == pytest.approx(36, abs=1.5)
    assert edited.detection_score == DETECTION_SCORES[1]
    assert "beyond the validated range" in ui.warningsLabel.text
    assert user.logic.getNoduleFigures(case, 2) not in (figures, ())
    click_nodules(user, POINTS[1])
    assert case.findings.nodules[1] == edited
    assert "by hand" in ui.messageLabel.text


def test_edited_candidate_survives_higher_threshold(user):
    case = create_detected_case(user)
    user.paint_segment(getSegmentID(2), create_sphere_voxels(POINTS[1], 36))
    user.logic.changeReview(case, threshold=1.0)
    assert user.logic.listed(case) == {2}


def test_restored_hidden_candidate_stays_unreported(user):
    case = create_detected_case(user)
    user.paint_segment(getSegmentID(4), create_sphere_voxels(POINTS[3], 20), erase=True)
    assert len(case.findings.nodules) == 3
    user.paint_segment(getSegmentID(4), create_sphere_voxels(POINTS[3], 9))
    assert user.read_table_column("No.") == ["1", "2", "3"]
    assert get_visible_labels(case) == [1, 2, 3]


def test_nodule_can_be_drawn_without_analysis(user):
    load_ct(user)
    user.click_widget(user.ui.drawButton)
    user.paint_segment(getSegmentID(1), create_sphere_voxels(POINTS[1], 12))
    application.select_module("NoduleCAD")
    assert user.read_table_column("Status") == ["accepted"]
    assert user.logic.buildEditLog(user.panel.case) == ("Nodule 1: outline drawn by the reader.",)


def test_truncated_nodule_is_flagged(user):
    top = round(get_chest_phantom().ct.grid.map_lps_to_kji(POINTS[1])[0]) + 1
    load_ct(user, get_chest_phantom().ct.crop_to_box((slice(top), slice(None), slice(None))))
    click_nodules(user, POINTS[1])
    assert user.read_table_column("Axes (mm)")[0].startswith("≥")
    assert "edge of the scan" in user.ui.warningsLabel.text


def test_selected_nodule_shows_measurements_and_mip(user):
    case, ui = create_detected_case(user), user.ui
    user.select_row(2)
    assert "Density: part-solid; Solid part" in ui.measurementsLabel.text
    assert slicer.util.getNode("Nodule 3, solid part")
    user.select_row(0)
    assert f"{len(case.findings.nodules[0].spikes)} spicules" in ui.mipCaption.text
    pixels = np.asarray(Image.fromqpixmap(ui.mipFigure._target.pixmap()).convert("RGB"), int)
    assert pixels[63:77, 63:77].min() > 200, "The nodule is in the middle"
    assert (pixels[..., 0] - pixels[..., 2] > 80).sum() > 20, "Spikes are red"
    assert SHIPPED_MODELS.load_card(MALIGNANCY_MODEL).predicts[1:] in ui.predictionsLabel.text


def test_unreviewed_nodule_shows_no_diagnosis(user):
    create_detected_case(user)
    ui = user.ui
    user.select_row(1)
    assert not ui.assessmentLabel.text + ui.noduleAdviceLabel.text
    assert "Lung-RADS" not in user.read_table_rows()[0]
    user.click_widget(ui.cancerBox)
    assert "Minimum T category T1b" in ui.noduleAdviceLabel.text
    assert "ANFIS" in ui.noduleAdviceLabel.text
    user.select_lesion(1)
    assert not ui.noduleAdviceLabel.text


def test_category_follows_review_and_list_change_withdraws_confirmation(user):
    create_detected_case(user)
    ui = user.ui
    user.select_option(ui.settingBox, SCREENING)
    assert user.read_table_column("Lung-RADS")[:2] == ["4B", "4A"]
    assert ui.assessmentLabel.text.startswith("Lung-RADS v2022 4B (provisional)")
    assert "15 mm or more" in ui.reasonsLabel.text
    confirm_list(user)
    user.select_row(0)
    user.select_option(ui.spiculatedBox, "Yes")
    assert "may justify category 4X" in ui.warningsLabel.text
    user.click_widget(ui.suspiciousBox)
    user.click_widget(ui.otherFindingBox)
    assert ui.assessmentLabel.text.startswith("Lung-RADS v2022 4XS:")
    for change in (lambda: user.click_widget(ui.rejectButton), lambda: set_sensitivity(user, 95)):
        assert ui.confirmedBox.checked
        change()
        assert "(provisional)" in ui.assessmentLabel.text
        confirm_list(user)
    user.select_lesion(2)
    for box, text, category in ((ui.densityBox, "Ground-glass", "2"), (ui.calcificationBox, "Benign pattern", "1")):
        user.select_option(box, text)
        assert user.read_table_column("Lung-RADS")[user.read_table_column("No.").index("2")] == category
    user.select_option(ui.incompleteBox, "A prior CT is awaited")
    assert ui.assessmentLabel.text.startswith("Lung-RADS v2022 0")


def test_partial_lung_coverage_gives_lung_rads_0(user):
    create_detected_case(user, scores=(), partly_covered=True)
    user.select_option(user.ui.settingBox, SCREENING)
    assert user.ui.assessmentLabel.text.startswith("Lung-RADS v2022 0 (provisional)")
    assert "only part of the lungs" in user.ui.limitsLabel.text
    user.click_widget(user.ui.coveredBox)
    assert user.ui.assessmentLabel.text.startswith("Lung-RADS v2022 1 (provisional)")


def test_brock_and_fleischner_require_patient_inputs(user):
    create_detected_case(user)
    ui = user.ui
    user.select_option(ui.settingBox, INCIDENTAL)
    assert "too thick for Fleischner" in ui.limitsLabel.text
    user.select_lesion(2)
    user.enter_text(ui.ageSpin, 62)
    user.select_option(ui.sexBox, "Female")
    user.select_option(ui.lobeBox, "Left lower")
    for buttons, text in ((ui.familyButtons, "No"), (ui.emphysemaButtons, "Yes")):
        assert "Brock needs" in ui.noduleAdviceLabel.text
        click_choice(user, buttons, text)
    assert "Brock probability of cancer" in ui.noduleAdviceLabel.text
    assert "Female, 62 years, no family history, emphysema" in ui.noduleAdviceLabel.text
    assert ui.assessmentLabel.text.startswith("Fleischner 2017 (provisional)")
    user.select_option(ui.knownCancerBox, "Yes")
    assert not ui.assessmentLabel.text
    assert "does not apply" in ui.limitsLabel.text


def test_changing_classifier_reclassifies_nodules(user):
    load_ct(user)
    click_nodules(user, *POINTS[:2])
    user.select_option(user.ui.classifierBox, "Spiking neural P system")
    expected = analyse_chest(get_chest_phantom().ct, POINTS[:2], method="mem", classifier="snp").result
    assert user.panel.case.findings.nodules == expected.nodules
    assert user.panel.case.findings.cards == expected.cards
    card = SHIPPED_MODELS.load_card(SPICULATION_SNP_MODEL)
    assert card.measured_on in user.ui.classifierLabel.text
    assert float(user.ui.classifierLabel.text.split()[1]) == pytest.approx(card.figures["auc"], abs=0.0051)


def test_custom_model_card_provides_method_accuracy(user, tmp_path):
    card = vars(SHIPPED_MODELS.load_card(NODULE_SEGMENTATION_MODEL)) | {
        "figures": {"dice_mem": 0.5},
        "measured_on": "7 nodules",
    }
    (tmp_path / NODULE_SEGMENTATION_MODEL).mkdir()
    (tmp_path / NODULE_SEGMENTATION_MODEL / "card.json").write_text(json.dumps(card))
    queue_dialog_answers(tmp_path)
    user.click_widget(user.ui.modelDirectoryButton)
    assert "no measured accuracy" in user.ui.methodLabel.text
    user.select_option(user.ui.methodBox, "MEM")
    assert user.ui.methodLabel.text == "Dice 0.50 on 7 nodules."


def test_prior_comparison_shows_changes_and_survives_reopening(user, tmp_path):
    before = (
        replace(PHANTOM_NODULES[0], diameter_mm=12),
        PHANTOM_NODULES[1],
        PhantomNodule(NODULE_SITES_LPS_MM[4], 10),
    )
    prior_case = create_detected_case(user, get_chest_phantom(before), DETECTION_SCORES[:3])
    create_detected_case(user)
    ui, prior = user.ui, user.panel.priorSection.ui
    user.select_option(ui.settingBox, SCREENING)
    user.select_node(prior.priorSelector, prior_case.volumeNode)
    assert user.read_table_column("Change") == ["growing", "stable", "new"]
    assert "Nodule 3 of the prior: not detected (resolved or missed)" in ui.followUpLabel.text
    assert "not confirmed" in ui.followUpLabel.text
    user.click_widget(ui.unmatchedButton)
    assert get_view_centre_lps_mm() == pytest.approx(NODULE_SITES_LPS_MM[4], abs=4)
    user.enter_text(prior.priorDateLine, "2025-03-04")
    user.enter_text(prior.studyDateLine, "2025-06-04")
    assert "doubling in" in ui.followUpLabel.text
    user.select_row(1)
    user.select_option(ui.priorCategoryBox, "4A")
    assert user.read_table_column("Lung-RADS")[1] == "3"
    user.select_row(2)
    user.select_option(prior.matchBox, "Nodule 3 of the prior")
    assert "resolved" not in ui.followUpLabel.text
    user.select_row(0)
    user.click_widget(ui.rejectButton)
    set_sensitivity(user, 90)
    user.select_option(ui.densityBox, "Solid")
    confirm_list(user)

    def read_panel_state():
        user.select_row(2)
        labels = ui.assessmentLabel, ui.followUpLabel, ui.impressionLabel, ui.noduleAdviceLabel, ui.mipCaption
        case = user.panel.case
        return (
            user.read_table_rows(),
            [nodule.text for nodule in labels],
            get_visible_labels(case),
            case.review,
            user.logic.getNoduleFigures(case, 4),
        )

    saved = read_panel_state()
    user.save_and_reopen_scene(tmp_path / "visits.mrb")
    assert read_panel_state() == saved
    assert saved[2] == [2, 4, 5]  # Number 3 belongs to the prior's nodule.
    assert ui.confirmedBox.checked
    assert ui.sensitivitySlider.value == 90


def test_export_contains_reported_nodules_and_edit_log(user, tmp_path):
    create_detected_case(user)
    user.select_row(0)
    user.click_widget(user.ui.rejectButton)
    user.paint_segment(getSegmentID(2), create_sphere_voxels(POINTS[1], 14))
    queue_dialog_answers(tmp_path)
    user.click_widget(user.ui.exportButton)
    (directory,) = tmp_path.iterdir()
    result = json.loads((directory / "result.json").read_text())
    expected_volumes = {row["Volume (mm³)"] for row in user.read_table_rows() if row["Status"] != "rejected"}
    assert {f"{lesion['volume_mm3']:.0f}" for lesion in result["lesions"]} == expected_volumes
    assert result["reader_changes"] == ["Nodule 2: outline edited by the reader.", "Candidates rejected: 1."]


def test_confirmation_box_requires_decided_candidates_and_resets_on_change(user):
    case, ui, logic = create_detected_case(user), user.ui, user.logic
    user.select_option(ui.settingBox, SCREENING)
    user.select_row(0)
    user.click_widget(ui.acceptButton)
    user.click_widget(ui.confirmedBox)
    assert not ui.confirmedBox.checked
    assert "(provisional)" in ui.assessmentLabel.text
    assert "still to check: 2, 3." in ui.messageLabel.text
    user.click_widget(ui.rejectButton)
    user.click_widget(ui.acceptButton)
    user.click_widget(ui.confirmedBox)
    assert not logic.advice(case).provisional


def test_script_confirmation_accepts_undecided_candidates(user):
    case, logic = create_detected_case(user), user.logic
    logic.changeReview(case, setting=Setting.SCREENING, confirmed=True)
    user.wait_until_idle()
    assert user.read_table_column("Status") == ["accepted"] * 3
    assert not logic.advice(case).provisional
    logic.changeReview(case, threshold=0.1)
    assert logic.advice(case).provisional
    logic.changeReview(case, threshold=None, confirmed=True)
    logic.changeLesion(case, 1, accepted=None)
    assert logic.advice(case).provisional


def test_lobe_of_other_lung_is_rejected(user):
    case = create_detected_case(user)
    user.select_row(0)
    user.select_option(user.ui.lobeBox, "Right upper" if case.findings.nodules[0].side == "left" else "Left upper")
    assert "so its lobe cannot be" in user.ui.messageLabel.text
    assert user.ui.lobeBox.currentText == "As found"
    assert case.review.get_lesion_review(1).lobe is None
