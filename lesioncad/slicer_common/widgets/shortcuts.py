"""Single-key shortcuts. Slicer's slice views use B, F, G, R, T and V."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from lesioncad.slicer_common.widgets.controls import Widget


def addShortcut(widget: Widget, key: str, callback: Callable[[], None]) -> None:
    """Call `callback` for `key` anywhere in the window except a text input, while `widget` is visible and enabled."""
    shortcut = qt.QShortcut(qt.QKeySequence(key), widget)
    shortcut.autoRepeat = False  # A held key must not accept every candidate.
    shortcut.connect("activated()", callback)


def addButtonShortcut(button: Widget, key: str) -> None:
    """Click `button` for `key`, and append `key` to its tooltip. Call this before `setDisabledReason`."""

    def clickButton() -> None:
        button.click()

    addShortcut(button, key, clickButton)
    button.toolTip = _("{toolTip} Shortcut: {key}.").format(toolTip=button.toolTip, key=key)
