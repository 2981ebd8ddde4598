"""Conventions that every module follows."""

import re
import tomllib

import pytest
import slicer
from packaging.requirements import Requirement
from PySide6 import QtGui, QtWidgets

from lesioncad.worker.dependencies import REQUIRED_PACKAGES
from Testing.slicer_host import application, widgets
from Testing.slicer_host.user import PanelDriver, use_dark_theme
from Testing.slicer_modules.conftest import ENTRY_FILES, ROOT

MODULES = [file.stem for file in ENTRY_FILES]
CONTROLS = (
    "QPushButton",
    "QCheckBox",
    "QComboBox",
    "QSpinBox",
    "QDoubleSpinBox",
    "QSlider",
    "QTableWidget",
    "QLineEdit",
)


def compute_relative_luminance(colour):
    channels = QtGui.QColor(colour).getRgbF()[:3]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("name", MODULES)
def test_self_test_passes(name):
    slicer.selfTests[name]()
    assert slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


@pytest.mark.parametrize("name", MODULES)
def test_controls_have_tooltips_with_disabled_reasons(name):
    user = PanelDriver(name)
    assert "Load a" in user.ui.mainButton.toolTip
    for widget in user.panel.parent._target.findChildren(QtWidgets.QWidget):
        is_named = widget.objectName() and not widget.objectName().startswith("qt_")
        if is_named and type(widget).__name__ in (*CONTROLS, "qMRMLNodeComboBox"):
            assert widget.toolTip(), widget.objectName()
            assert widget.isEnabledTo(widget.parentWidget()) or "\n\n" in widget.toolTip(), widget.objectName()


@pytest.mark.parametrize("name", MODULES)
def test_style_sheets_set_text_colour(name):
    """A widget with a style sheet keeps its old palette, so a style sheet must set the colour itself."""
    frame = PanelDriver(name).panel.parent._target
    styled = [widget for widget in frame.findChildren(QtWidgets.QWidget) if widget.objectName() and widget.styleSheet()]
    assert [widget.objectName() for widget in styled if "color:" not in widget.styleSheet()] == []
    assert frame.findChild(QtWidgets.QWidget, "mainButton").font().weight() == QtGui.QFont.Weight.Bold


@pytest.mark.parametrize("name", MODULES)
def test_expanded_panel_fits_dock_width(name):
    PanelDriver(name)
    frame = application.reload_module(name).parent._target
    for widget in frame.findChildren(QtWidgets.QWidget):
        if widget.objectName() and not widget.objectName().startswith("qt_"):
            widget.show()
    width_px = frame.minimumSizeHint().width()
    application.reload_module(name)
    assert width_px <= 480


@pytest.mark.parametrize("name", MODULES)
def test_fixed_colours_have_sufficient_contrast(name):
    """No text colour is legible on both the light and the dark theme, so it needs its own background."""
    user = PanelDriver(name)
    user.panel.actions.showMessage("An error", isError=True)
    children = user.panel.parent._target.findChildren(QtWidgets.QWidget)
    style_sheets = [widget.styleSheet() for widget in children if widget.objectName() and widget.styleSheet()]
    user.panel.actions.showMessage(None)
    assert style_sheets
    for style_sheet in style_sheets:
        colours = re.match(r"color: (#\w{6}); background-color: (#\w{6})", style_sheet)
        assert colours, style_sheet
        text, background = map(compute_relative_luminance, colours.groups())
        assert (background + 0.05) / (text + 0.05) >= 4.5  # The minimum of WCAG 2, level AA.


@pytest.mark.parametrize("name", MODULES)
def test_widgets_follow_switch_to_dark_theme(name):
    user = PanelDriver(name)
    user.panel.actions.showMessage("An error", isError=True)
    user.panel.actions.showMessage("A message in the label that had the error's style sheet")
    with use_dark_theme():
        for widget in user.panel.parent._target.findChildren(QtWidgets.QWidget):
            is_section_header = isinstance(widget.parent(), widgets.ctkCollapsibleButton) and not widget.objectName()
            if isinstance(widget, QtWidgets.QLabel | QtWidgets.QAbstractButton) and not is_section_header:
                has_fixed_colours = widget.styleSheet().startswith("color: #")
                luminance = compute_relative_luminance(widget.palette().windowText().color())
                assert has_fixed_colours or luminance > 0.1, widget.text()
    user.panel.actions.showMessage(None)


def test_used_application_names_are_documented():
    directories = [ROOT / "lesioncad/slicer_common", *(file.parent for file in ENTRY_FILES)]
    source = "\n".join(file.read_text() for directory in directories for file in directory.rglob("*.py"))
    used = set(re.findall(r"\b(slicer\.(?:util|app|modules)\.\w+|slicer\.(?!vtk)\w+|qt\.\w+|ctk\.\w+)", source))
    assert used - set(re.findall(r"`([\w.]+)`", (ROOT / "docs/development/slicer.md").read_text())) == set()


def test_modules_install_only_declared_dependencies():
    """The packaging tests show that these suffice; other dependencies serve the command line."""
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(REQUIRED_PACKAGES) <= {Requirement(dependency).name for dependency in dependencies}
