"""A patient's visits through the panels."""

import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
import slicer

from lesioncad.guidelines.nodule import Lobe
from lesioncad.images.study import Study
from lesioncad.liver.review import Couinaud
from lesioncad.lung.review import Setting
from lesioncad.phantoms.abdomen import DEFAULT_TUMOURS
from lesioncad.slicer_common.job_queue import callInWorker
from lesioncad.slicer_common.logic import follow_up
from lesioncad.slicer_common.scene import segmentations, volumes
from Testing.helpers.findings import make_alignment
from Testing.helpers.readings import create_chest_scan_and_result
from Testing.slicer_host.user import PanelDriver
from Testing.slicer_modules import tasks
from Testing.slicer_modules.liver_cases import create_liver_case, get_abdomen_phantom

SHIFT_LPS_MM = np.array([0, 0, 30])


@pytest.fixture(autouse=True)
def _replace_registration(monkeypatch):
    """Align the scans by their origins, which is exact here."""

    async def register_volumes(prior_node, current_node):
        prior_scan, scan = await volumes.getVolumeData(prior_node), await volumes.getVolumeData(current_node)
        shift_lps_mm = prior_scan.grid.ijk_to_lps[:3, 3] - scan.grid.ijk_to_lps[:3, 3]
        digests = [await callInWorker(tasks.get_scan_digest, each) for each in (prior_scan, scan)]
        return make_alignment(shift_lps_mm, 900, 900), digests

    monkeypatch.setattr(follow_up, "_registerVolumes", register_volumes)


def shift_volume(volume, visit_index):
    matrix = volume.ijk_to_lps.copy()
    matrix[:3, 3] += visit_index * SHIFT_LPS_MM
    return replace(volume, ijk_to_lps=matrix)


def select_prior(user, case, prior, visit_index):
    user.logic.changeFollowUpSettings(case, study_date=date(2024, 1, 1) + timedelta(182 * visit_index))
    if prior:
        user.select_node(user.panel.priorSection.ui.priorSelector, prior.volumeNode)
    return case


def add_liver_visit(user, prior, visit_index, tumour_indices):
    phantom = get_abdomen_phantom()
    volume = volumes.addVolumeNode(shift_volume(phantom.ct, visit_index), f"Visit {visit_index}")
    masks = [shift_volume(phantom.masks[index], visit_index) for index in tumour_indices]
    case = create_liver_case(user, volume, shift_volume(phantom.liver_mask, visit_index), masks)
    return select_prior(user, case, prior, visit_index)


def get_view_centre_lps_mm(view_name):
    matrix = slicer.app.applicationLogic().GetSliceLogicByLayoutName(view_name).GetSliceNode().GetSliceToRAS()
    return np.array(volumes.swapRasAndLps(matrix.MultiplyPoint((0, 0, 0, 1))[:3]))


def test_four_liver_visits_need_only_the_previous_one(liver_user, scene, tmp_path):
    user, logic = liver_user, liver_user.logic
    first = add_liver_visit(user, None, 0, (0, 1, 2))
    logic.changeLesion(first, 2, couinaud=Couinaud.S7)
    logic.run(logic.removeLesion(first, 4))
    second = add_liver_visit(user, first, 1, (2, 1, 0))
    logic.changeReview(second, prior_is_baseline=True)
    third = add_liver_visit(user, second, 2, (1,))
    for case in (first, second):
        scene.RemoveNode(case.volumeNode)
    user.wait_until_idle()
    fourth = add_liver_visit(user, third, 3, (1, 2, 0))

    assert segmentations.getSegmentLabels(fourth.segmentationNode) == [1, 2, 3]
    assert fourth.getEditedLabels() == []
    for lesion, tumour in zip(fourth.findings.lesions, DEFAULT_TUMOURS, strict=False):
        assert lesion.centre_lps_mm == pytest.approx(tumour.centre_lps_mm + 3 * SHIFT_LPS_MM, abs=1.5)
    assert fourth.review.get_lesion_review(2).couinaud is Couinaud.S7
    assert "overall response in the liver: stable disease" in logic.impression(fourth)
    user.click_widget(user.ui.nonTargetBox)
    assert "progressive disease" in logic.impression(fourth)
    user.click_widget(user.ui.nonTargetBox)
    table = user.panel.priorSection.ui.historyTable
    assert (table.rowCount, table.columnCount, table.horizontalHeaderItem(4).text()) == (2, 5, "Day 546")

    user.click_widget(user.panel.priorSection.ui.plotButton)
    chart = scene.GetNodeByID(slicer.app.applicationLogic().GetSelectionNode().GetActivePlotChartID())
    series = chart.GetNthPlotSeriesNode(0)
    days = series.GetTableNode().GetTable().GetColumnByName(series.GetXColumnName())
    assert (series.GetName(), [days.GetValue(index) for index in range(4)]) == ("Lesion 2 (mm)", [0, 182, 364, 546])

    report_path = logic.run(logic.export(fourth, tmp_path))
    history = json.loads(report_path.with_name("result.json").read_bytes())["advice"]["history"]
    assert [len(lesion["measurements"]) for lesion in history["lesions"]] == [4, 4]
    assert "Lesion 2, prior and current" in report_path.read_text("utf-8")


def test_side_by_side_views_follow_each_other_through_the_registration(liver_user):
    user = liver_user
    prior = add_liver_visit(user, None, 0, (0, 1))
    case = add_liver_visit(user, prior, 1, (0, 1))
    button = user.panel.priorSection.ui.sideBySideButton
    user.click_widget(button)
    user.select_row(1)
    red, yellow = map(slicer.app.applicationLogic().GetSliceLogicByLayoutName, ("Red", "Yellow"))
    assert yellow.GetSliceCompositeNode().GetBackgroundVolumeID() == prior.volumeNode.GetID()
    assert yellow.GetSliceNode().GetOrientation() == "Axial"
    assert get_view_centre_lps_mm("Yellow") == pytest.approx(DEFAULT_TUMOURS[1].centre_lps_mm, abs=4)
    assert not case.segmentationNode.GetDisplayNode().GetVisibility(yellow.GetSliceNode().GetID())
    for view in (red, yellow):
        expected_offset_mm = view.GetSliceOffset() + 12
        view.StartSliceOffsetInteraction()
        view.SetSliceOffset(expected_offset_mm)
        view.EndSliceOffsetInteraction()
        assert view.GetSliceOffset() == pytest.approx(expected_offset_mm)
        assert get_view_centre_lps_mm("Red") - get_view_centre_lps_mm("Yellow") == pytest.approx(SHIFT_LPS_MM, abs=0.1)

    user.click_widget(button)
    assert yellow.GetSliceCompositeNode().GetBackgroundVolumeID() == case.volumeNode.GetID()
    assert case.segmentationNode.GetDisplayNode().GetVisibility(yellow.GetSliceNode().GetID())
    assert not prior.segmentationNode.GetDisplayVisibility()


def test_chest_visit_inherits_until_the_prior_is_cleared():
    user = PanelDriver("NoduleCAD")
    logic, (ct, result) = user.logic, create_chest_scan_and_result()

    async def create_case(volume, order):
        scan, masks = await volumes.getVolumeData(volume), [result.masks[index] for index in order]
        update = await callInWorker(tasks.detect_reference_nodules, scan, masks, [0.9] * 3, False)
        findings = replace(update.findings, study=Study(patient_age_years=61.0, patient_sex="F"))
        return await logic.createCase(volume, scan, replace(update, findings=findings))

    def add_visit(prior, visit_index, order):
        user.select_node(user.ui.volumeSelector, volume := volumes.addVolumeNode(ct, "Chest"))
        case = logic.run(create_case(volume, order))
        logic.setDefaultSetting(case, Setting.INCIDENTAL)
        user.wait_until_idle()
        assert (user.ui.ageSpin.value, logic.hasReaderChanges(case)) == (61, False)
        return select_prior(user, case, prior, visit_index)

    prior = add_visit(None, 0, (0, 1, 2))
    logic.changeLesion(prior, 1, accepted=False)
    logic.changeLesion(prior, 2, lobe=Lobe.LEFT_LOWER)
    logic.changeLesion(prior, 3, accepted=False)
    logic.changeReview(prior, setting=Setting.SCREENING, confirmed=True)
    case = add_visit(prior, 1, (1, 2, 0))
    assert (logic.listed(case), case.review.get_lesion_review(2).lobe) == ({2}, Lobe.LEFT_LOWER)
    assert [logic.advice(each).lung_rads.code for each in (prior, case)] == ["3", "2"]

    user.select_node(user.panel.priorSection.ui.priorSelector, None)
    assert (len(logic.listed(case)), case.review.setting, len(logic.getHistory(case).visits)) == (
        3,
        Setting.INCIDENTAL,
        1,
    )
