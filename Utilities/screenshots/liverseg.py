"""The screenshots of LiverSeg's user guide and tutorial."""

import math
from pathlib import Path

from lesioncad.phantoms.abdomen import DEFAULT_TUMOURS
from Testing.slicer_host.user import PanelDriver


def capture_screenshots(_data_directory: Path, output_directory: Path) -> None:
    user = PanelDriver("LiverSeg")
    ui = user.ui
    user.click_widget(ui.exampleButton)
    user.click_widget(ui.mainButton)
    detected_centres = [lesion.centre_lps_mm for lesion in user.panel.case.findings.lesions]
    user.click_widget(ui.addButton)
    for tumour in DEFAULT_TUMOURS:  # Add any tumour that the network missed.
        if all(math.dist(tumour.centre_lps_mm, centre) > tumour.diameter_mm / 2 for centre in detected_centres):
            user.click_in_view(tumour.centre_lps_mm)
    user.right_click_in_view()
    user.select_row(0)
    user.save_screenshot(output_directory / "liverseg-findings.png")

    user.select_option(ui.operationBox, "Right hepatectomy")
    user.enter_text(ui.heightSpin, 170)
    user.enter_text(ui.weightSpin, 70)
    user.select_option(ui.parenchymaBox, "Normal liver")
    user.save_screenshot(output_directory / "liverseg-resection.png", [("Red",), ("3D",)], page=ui.resectionLabel)
