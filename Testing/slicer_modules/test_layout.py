"""The panels fit Slicer's dock on a 1080-line screen, and messages appear beside their controls."""

import pytest
from PySide6 import QtCore, QtWidgets

from Testing.slicer_host.user import DOCK_HEIGHT_PX, PanelDriver
from Testing.slicer_modules import thyroid_cases
from Testing.slicer_modules.liver_cases import create_phantom_liver_case
from Testing.slicer_modules.nodule_cases import create_detected_case

DOCK_WIDTH_PX = 464


def open_screening_case():
    user = PanelDriver("NoduleCAD")
    create_detected_case(user, scores=(0.95, 0.9, 0.85, 0.8), partly_covered=True)
    user.select_option(user.ui.settingBox, "Screening (Lung-RADS v2022)")
    return user


def open_thyroid_exam():
    user = PanelDriver("ThyroidUS")
    volumes = [thyroid_cases.add_frames_volume(thyroid_cases.get_neck_phantom().frame_yx[None]) for _ in range(2)]
    user.logic.addImagesToExam(volumes[0], volumes[1:])
    thyroid_cases.select_volume(user, volumes[0])
    thyroid_cases.draw_ellipse_nodule(user, (220, 165), 170, 120)
    thyroid_cases.click_choice(user, user.ui.planeButtons, "Transverse")
    return user


def open_liver_case():
    user = PanelDriver("LiverSeg")
    create_phantom_liver_case(user)
    return user


def get_panel_rect(user, control):
    widget = control._target
    return QtCore.QRect(widget.mapTo(user.panel.parent._target, QtCore.QPoint()), widget.size())


@pytest.mark.parametrize("open_case", [open_thyroid_exam, open_screening_case, open_liver_case])
def test_list_advice_confirmation_and_export_fit_dock(open_case):
    user = open_case()
    ui = user.ui
    user.select_row(0)
    user.click_widget(ui.copyButton)
    for tab_index in range(ui.tabWidget.count):
        ui.tabWidget.currentIndex = tab_index
        frame = user.resize_panel(DOCK_WIDTH_PX)
        assert (frame.width(), frame.height()) == (DOCK_WIDTH_PX, DOCK_HEIGHT_PX)
        assert ui.tabWidget.currentWidget().horizontalScrollBar().maximum == 0, ui.tabWidget.tabText(tab_index)
        for control in (ui.lesionTable, ui.adviceContainer, ui.confirmedBox, ui.exportButton):
            assert control._target.visibleRegion().boundingRect() == control._target.rect(), control.objectName
        for button in frame.findChildren(QtWidgets.QPushButton):
            text_width_px = button.fontMetrics().horizontalAdvance(button.text())
            assert not button.isVisible() or button.width() >= text_width_px, button.text()
    form = frame.findChild(QtWidgets.QWidget, "LesionCADPanel")
    assert form.layout().minimumSize().width() <= form.minimumWidth(), "Controls are clipped at the minimum width"


def test_message_appears_below_its_button():
    user = open_screening_case()
    ui = user.ui
    for control in (ui.copyButton, ui.confirmedBox):  # The confirmation is refused while candidates are undecided.
        user.click_widget(control)
        user.resize_panel()
        assert ui.messageLabel.visible
        assert 0 < get_panel_rect(user, ui.messageLabel).top() - get_panel_rect(user, control).bottom() < 12


def test_message_of_hidden_control_remains_visible():
    user = open_screening_case()
    user.show_widget(user.ui.ageSpin)
    user.panel.actions.runAction(lambda: user.panel.actions.showMessage("A message"), user.ui.ageSpin)
    assert user.ui.examPage.isAncestorOf(user.ui.messageLabel)
    user.ui.tabWidget.currentIndex = 0
    user.panel.refreshPanel()
    assert user.ui.messageLabel.visible
