"""The button at the top of Segment Editor that returns to the module which opened it."""

from functools import cache

import qt
import slicer
from slicer.i18n import tr as _

from lesioncad.slicer_common.widgets.controls import Widget

_MODULE_PROPERTY = "returnModuleName"


def showReturnButton(moduleName: str) -> None:
    button = _getReturnButton()
    button.setProperty(_MODULE_PROPERTY, moduleName)
    button.text = _("Back to {module}").format(module=moduleName)
    button.show()


def hideReturnButton() -> None:
    if _getReturnButton.cache_info().currsize:  # Creating the button would also create Segment Editor's panel.
        _getReturnButton().hide()


@cache
def _getReturnButton() -> Widget:
    button = qt.QPushButton()
    button.toolTip = _("Return to the module, which measures the edited segments.")
    button.connect("clicked()", lambda: slicer.util.selectModule(button.property(_MODULE_PROPERTY)))
    slicer.util.getModuleWidget("SegmentEditor").layout.insertWidget(0, button)
    return button
