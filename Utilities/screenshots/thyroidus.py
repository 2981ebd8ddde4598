"""The screenshots of ThyroidUS's user guide and tutorial."""

from pathlib import Path

from Testing.slicer_host.user import PanelDriver
from Testing.slicer_modules.thyroid_cases import (
    click_choice,
    click_two_points,
    complete_worksheet,
    get_neck_phantom,
    place_box_prompt,
)


def capture_screenshots(_data_directory: Path, output_directory: Path) -> None:
    user = PanelDriver("ThyroidUS")
    ui = user.ui
    user.click_widget(ui.exampleButton)
    place_box_prompt(user, get_neck_phantom().box_xyxy)
    click_two_points(user, ui.lineButton, 455, 30, 455, 330)
    user.enter_text(ui.lengthSpin, 30)
    user.click_widget(ui.adjustButton)
    user.save_screenshot(output_directory / "thyroidus-outline.png", views=[("Red",)])

    user.click_widget(ui.adjustButton)
    click_choice(user, ui.planeButtons, "Transverse")
    click_choice(user, ui.locationButtons, "Right mid")
    complete_worksheet(user)
    user.save_screenshot(output_directory / "thyroidus-findings.png", views=[("Red",)])
