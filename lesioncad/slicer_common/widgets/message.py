"""The panel's message label, which is moved below the control that caused the message."""

import qt

from lesioncad.slicer_common.widgets.controls import Widget, showLines

# No text colour is legible on both the light and the dark theme, so the background is fixed too.
_ERROR_STYLE = "color: #8a1c00; background-color: #ffe3d9; font-weight: bold; padding: 3px"


class MessageLabel:
    """A dialog is not used, because Slicer copies dialog text into its log."""

    def __init__(self, label: Widget, defaultAnchor: Widget) -> None:
        self._label = label
        self._form = label.parentWidget()
        self._defaultAnchor = defaultAnchor
        self.showMessage(None)

    def showMessage(self, message: str | None, isError: bool = False, anchor: Widget = None) -> None:
        """Show `message` below the row that contains `anchor`, or hide the label if `message` is None."""
        if message:
            self._moveBelow(anchor or self._defaultAnchor)
        showLines(self._label, message)
        self._label.styleSheet = _ERROR_STYLE if isError else ""
        self.ensureVisible()

    def ensureVisible(self) -> None:
        """Move a message to the default anchor if its container has been hidden."""
        if self._label.text and not self._label.isVisibleTo(self._form):
            self._moveBelow(self._defaultAnchor)
            self._label.show()

    def _moveBelow(self, anchor: Widget) -> None:
        self._label.parentWidget().layout().removeWidget(self._label)
        anchor = anchor if anchor.isWidgetType() else anchor.parent()  # A button group is not a widget.
        while not ((layout := anchor.parentWidget().layout()) and layout.inherits("QVBoxLayout")):
            anchor = anchor.parentWidget()
        rowIndex = next(index for index in range(layout.count()) if _containsWidget(layout.itemAt(index), anchor))
        layout.insertWidget(rowIndex + 1, self._label)
        qt.QTimer.singleShot(0, self._scrollIntoView)  # After the layout has been updated.

    def _scrollIntoView(self) -> None:
        ancestor = self._label
        while (ancestor := ancestor.parentWidget()) and ancestor != self._form:
            if ancestor.inherits("QScrollArea"):
                ancestor.ensureWidgetVisible(self._label, 0, 0)


def _containsWidget(layoutItem: Widget, widget: Widget) -> bool:
    if layout := layoutItem.layout():
        return any(_containsWidget(layout.itemAt(index), widget) for index in range(layout.count()))
    return bool(layoutItem.widget() == widget)
