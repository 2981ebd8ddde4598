"""The screenshots of NoduleCAD's user guide, from an LIDC scan and phantoms, and of its tutorial."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pydicom
import slicer

from lesioncad.images.grid import Point
from lesioncad.io.ct import read_ct
from lesioncad.phantoms.chest import DEFAULT_NODULES, NODULE_SITES_LPS_MM, PhantomNodule, create_chest_phantom
from lesioncad.slicer_common.scene import volumes as scene_volumes
from Testing.slicer_host.user import PanelDriver
from Testing.slicer_modules.thyroid_cases import click_choice

_SCAN_ID, _NODULE_CENTRE_LPS_MM = "LIDC-IDRI-0001", (56.4, 86.3, -116.0)
_SCREENING = "Screening (Lung-RADS v2022)"
_VIEWS = [("Red",), ("Green",)]


def capture_screenshots(data_directory: Path, output_directory: Path) -> None:
    user = PanelDriver("NoduleCAD")
    _capture_tutorial(user, output_directory)
    slicer.mrmlScene.Clear(0)
    _capture_screening_exam(user, data_directory / "chest" / _SCAN_ID, output_directory)
    slicer.mrmlScene.Clear(0)
    _capture_follow_up(user, output_directory)


def _capture_tutorial(user: PanelDriver, output_directory: Path) -> None:
    ui = user.ui
    user.click_widget(ui.exampleButton)
    user.click_widget(ui.mainButton)
    user.save_screenshot(output_directory / "nodulecad-candidates.png", _VIEWS)

    _accept_only_nodules(user, [nodule.centre_lps_mm for nodule in DEFAULT_NODULES])
    user.select_option(ui.settingBox, _SCREENING)
    click_choice(user, ui.familyButtons, "No")
    click_choice(user, ui.emphysemaButtons, "No")
    user.enter_text(ui.ageSpin, 62)
    user.select_option(ui.sexBox, "Female")
    user.select_row(0)
    user.sign_report()
    user.save_screenshot(output_directory / "nodulecad-advice.png", _VIEWS, page=ui.reportPage)


def _capture_screening_exam(user: PanelDriver, series_directory: Path, output_directory: Path) -> None:
    ui, ct = user.ui, read_ct(series_directory)
    files = {pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID: file for file in ct.study.dicom_files}
    slicer.dicomDatabase._files.update(files)
    scene_volumes.addVolumeNode(ct, _SCAN_ID).SetAttribute("DICOM.instanceUIDs", " ".join(files))
    user.wait_until_idle()
    user.click_widget(ui.mainButton)
    user.click_widget(ui.lobesButton)
    _select_nodule(user, _NODULE_CENTRE_LPS_MM)
    user.save_screenshot(output_directory / "nodulecad-findings.png", [("Red",), ("3D",)], page=ui.nodulePage)


def _capture_follow_up(user: PanelDriver, output_directory: Path) -> None:
    ui, prior, volumes = user.ui, user.panel.priorSection.ui, []
    prior_nodules = (
        replace(DEFAULT_NODULES[0], diameter_mm=12),
        DEFAULT_NODULES[1],
        PhantomNodule(NODULE_SITES_LPS_MM[4], 8),
    )
    for name, nodules in (("Phantom, first visit", prior_nodules), ("Phantom, second visit", DEFAULT_NODULES)):
        phantom = create_chest_phantom(nodules)
        volumes.append(scene_volumes.addVolumeNode(phantom.ct, name))
        user.select_node(ui.volumeSelector, volumes[-1])
        user.click_widget(ui.mainButton)
        _accept_only_nodules(user, phantom.points_lps_mm)
        user.click_widget(ui.confirmedBox)
    user.select_node(prior.priorSelector, volumes[0])
    user.enter_text(prior.priorDateLine, "2025-03-04")
    user.enter_text(prior.studyDateLine, "2026-03-10")
    _select_nodule(user, DEFAULT_NODULES[0].centre_lps_mm)
    user.save_screenshot(output_directory / "nodulecad-follow-up.png", _VIEWS, page=ui.priorPage)


def _accept_only_nodules(user: PanelDriver, points_lps_mm: Iterable[Point]) -> None:
    """Accept or add the nodules at `points_lps_mm`, and reject the other candidates."""
    for point in points_lps_mm:
        _select_nodule(user, point)
        user.click_widget(user.ui.acceptButton)
    for label in user.logic.getUndecidedLabels(user.panel.case):
        user.select_lesion(label)
        user.click_widget(user.ui.rejectButton)


def _select_nodule(user: PanelDriver, point_lps_mm: Point) -> None:
    """Select the row of the nodule at `point_lps_mm`. A nodule that detection missed is added first."""
    rows = user.logic.buildTableRows(user.panel.case)
    label = next((label for label, row in rows.items() if math.dist(row.centre_lps_mm, point_lps_mm) < 8), None)
    if not label:
        user.click_widget(user.ui.addButton)
        user.click_in_view(point_lps_mm)
        user.right_click_in_view()
    user.select_lesion(label or user.panel.selectedLabel)
