"""A choice that takes one click, where a combo box takes two."""

from collections.abc import Mapping

import qt

from lesioncad.slicer_common.widgets.controls import Widget

# A widget with a style sheet ignores a change of theme, so an unchecked button has none.
_CHECKED_STYLE = "color: #ffffff; background-color: #1f6aa5"
_PADDING_PX = 12


class ChoiceButtonsControl[Value]:
    """Checkable buttons in the grid layout of `container`. Clicking the checked one clears the value."""

    signal = "idClicked(int)"

    def __init__(self, container: Widget, choices: Mapping[Value, str], columnCount: int) -> None:
        self.widget = qt.QButtonGroup(container)
        self.widget.setExclusive(False)
        self._buttons: dict[Value, Widget] = {}
        self._value: Value | None = None
        layout = container.layout()
        layout.setSpacing(2)
        for index, (value, text) in enumerate(choices.items()):
            self._buttons[value] = button = qt.QPushButton(text)
            button.checkable, button.toolTip = True, text
            button.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
            rowIndex, columnIndex = divmod(index, columnCount)
            layout.addWidget(button, rowIndex, columnIndex)
            width_px = button.fontMetrics().boundingRect(text).width() + _PADDING_PX
            layout.setColumnStretch(columnIndex, max(layout.columnStretch(columnIndex), width_px))
            self.widget.addButton(button, index)
        self.widget.connect(self.signal, self._onClicked)  # Before any binding, which then reads the new value.

    def getValue(self) -> Value | None:
        return self._value

    def setValue(self, value: Value | None) -> None:
        self._value = value
        for buttonValue, button in self._buttons.items():
            button.checked = buttonValue == value
            if button.styleSheet != (styleSheet := _CHECKED_STYLE if button.checked else ""):
                button.styleSheet = styleSheet

    def _onClicked(self, index: int) -> None:
        value = list(self._buttons)[index]
        self.setValue(None if value == self._value else value)
