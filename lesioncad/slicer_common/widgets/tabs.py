"""The tabs between a panel's list and its advice. Each page scrolls, so its content never enlarges the panel."""

import qt

from lesioncad.slicer_common.widgets.controls import Widget

_MARGIN_PX = 6


class DetailTabs:
    def __init__(self, tabWidget: Widget) -> None:
        self._tabWidget = tabWidget
        self._findingsContainers: list[Widget] = []

    def addPage(self, title: str, *widgets: Widget, needsFindings: bool = True) -> None:
        """Move `widgets` into a new page. With `needsFindings`, they are hidden until there are findings."""
        container, content = _createColumn(0), _createColumn(_MARGIN_PX)
        for widget in widgets:
            container.layout().addWidget(widget)
        content.layout().addWidget(container)
        content.layout().addStretch(1)
        scrollArea = qt.QScrollArea()
        scrollArea.widgetResizable = True
        scrollArea.setFrameShape(qt.QFrame.NoFrame)
        scrollArea.setWidget(content)
        self._tabWidget.addTab(scrollArea, title)
        if needsFindings:
            self._findingsContainers.append(container)

    def showPageOf(self, widget: Widget) -> None:
        for index in range(self._tabWidget.count):
            if self._tabWidget.widget(index).isAncestorOf(widget):
                self._tabWidget.currentIndex = index

    def setFindingsState(self, isVisible: bool, isEnabled: bool) -> None:
        for container in self._findingsContainers:
            container.visible, container.enabled = isVisible, isEnabled


def _createColumn(margin_px: int) -> Widget:
    widget = qt.QWidget()
    qt.QVBoxLayout(widget).setContentsMargins(margin_px, margin_px, margin_px, margin_px)
    return widget
