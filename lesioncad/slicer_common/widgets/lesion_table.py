"""The table of lesions in a panel."""

from collections.abc import Callable, Mapping

import qt

from lesioncad.slicer_common.logic.base import LesionRow
from lesioncad.slicer_common.translation.messages import translateMessage
from lesioncad.slicer_common.widgets.controls import UNKNOWN_TEXT, Widget

LOWER_BOUND_PREFIX = "\N{GREATER-THAN OR EQUAL TO} "
"""Precedes the size of a lesion that may extend beyond the image."""
_MAX_VISIBLE_ROWS = 5


class LesionTable:
    def __init__(self, widget: Widget, onLesionSelected: Callable[[int], None]) -> None:
        self._widget = widget
        self._onLesionSelected = onLesionSelected
        self._rows: Mapping[int, LesionRow] = {}
        widget.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        widget.setSelectionMode(qt.QAbstractItemView.SingleSelection)
        widget.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        widget.verticalHeader().hide()
        widget.verticalHeader().defaultSectionSize = widget.fontMetrics().height() + 8
        widget.connect("itemSelectionChanged()", self._onRowSelected)
        widget.connect("cellClicked(int,int)", self._onRowSelected)  # A second click on a row centres the views again.

    def setRows(self, rows: Mapping[int, LesionRow], selectedLabel: int | None) -> None:
        """Show `rows`, and select the row of `selectedLabel` without calling `onLesionSelected`."""
        self._widget.blockSignals(True)
        if list(rows.items()) != list(self._rows.items()):
            self._rows = rows
            self._fillCells()
        if selectedLabel is None:
            self._widget.clearSelection()
        elif (rowIndex := list(rows).index(selectedLabel)) != self._getSelectedRowIndex():
            self._widget.selectRow(rowIndex)
        self._widget.blockSignals(False)
        self._widget.visible = bool(rows)

    def _fillCells(self) -> None:
        table, rows = self._widget, list(self._rows.values())
        headings = list(rows[0].cells) if rows else []
        table.clearSelection()  # An existing selection would not extend to a new column.
        table.rowCount, table.columnCount = len(rows), len(headings)
        table.setHorizontalHeaderLabels([heading.replace(" (", "\n(") for heading in headings])
        for rowIndex, row in enumerate(rows):
            for columnIndex, text in enumerate(row.cells.values()):
                table.setItem(
                    rowIndex, columnIndex, qt.QTableWidgetItem(UNKNOWN_TEXT if text is None else translateMessage(text))
                )
        table.resizeColumnsToContents()
        rowsHeight_px = min(len(rows), _MAX_VISIBLE_ROWS) * table.verticalHeader().defaultSectionSize
        barsHeight_px = table.horizontalHeader().sizeHint.height() + table.horizontalScrollBar().sizeHint.height()
        table.setFixedHeight(rowsHeight_px + barsHeight_px + 2 * table.frameWidth)

    def _getSelectedRowIndex(self) -> int | None:
        items = self._widget.selectedItems()
        return int(items[0].row()) if items else None

    def _onRowSelected(self) -> None:
        if (rowIndex := self._getSelectedRowIndex()) is not None:
            self._onLesionSelected(list(self._rows)[rowIndex])
