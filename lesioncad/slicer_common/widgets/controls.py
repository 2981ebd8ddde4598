"""Adapters that give Qt input widgets a typed value. None means "not given"."""

from collections.abc import Mapping
from datetime import date
from enum import StrEnum
from typing import Any, Protocol

import qt
from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.report.formatting import capitalise_first_letter
from lesioncad.slicer_common.translation.messages import translateMessage

type Widget = Any
UNKNOWN_TEXT = "\N{EN DASH}"
_TOOL_TIP_PROPERTY = "enabledToolTip"


class Control[Value](Protocol):
    widget: Widget
    signal: str

    def getValue(self) -> Value: ...
    def setValue(self, value: Value) -> None: ...


class CheckBoxControl:
    signal = "toggled(bool)"

    def __init__(self, widget: Widget) -> None:
        self.widget = widget

    def getValue(self) -> bool:
        return bool(self.widget.checked)

    def setValue(self, value: bool) -> None:
        self.widget.checked = bool(value)


class ComboBoxControl[Value]:
    """A combo box whose `choices` map each value to its text."""

    signal = "currentIndexChanged(int)"

    def __init__(self, widget: Widget, choices: Mapping[Value, str] | None = None) -> None:
        self.widget = widget
        self._choices: dict[Value, str] = {}
        self.setChoices(choices or {})

    def setChoices(self, choices: Mapping[Value, str]) -> None:
        if list(choices.items()) != list(self._choices.items()):
            self._choices = dict(choices)
            self.widget.clear()
            self.widget.addItems(list(choices.values()))

    def getValue(self) -> Value:
        return list(self._choices)[int(self.widget.currentIndex)]

    def setValue(self, value: Value) -> None:
        self.widget.currentIndex = list(self._choices).index(value) if value in self._choices else -1


class SliderControl:
    signal = "valueChanged(int)"

    def __init__(self, widget: Widget, maximum: int) -> None:
        self.widget = widget
        widget.setRange(0, maximum)

    def getValue(self) -> int:
        return int(self.widget.value)

    def setValue(self, value: int) -> None:
        self.widget.value = value


class SpinBoxControl:
    """A spin box whose minimum represents None, and is displayed as its `specialValueText`."""

    def __init__(self, widget: Widget) -> None:
        self.widget = widget
        self.signal = "valueChanged(double)" if widget.inherits("QDoubleSpinBox") else "valueChanged(int)"
        widget.keyboardTracking = False

    def getValue(self) -> float | None:
        return None if self.widget.value == self.widget.minimum else self.widget.value

    def setValue(self, value: float | None) -> None:
        if value != self.getValue():  # Writing the same value would discard what is being typed.
            self.widget.value = self.widget.minimum if value is None else value


class DateControl:
    """A line edit for an ISO 8601 date. Other formats are rejected, because the order of day and month varies."""

    signal = "editingFinished()"

    def __init__(self, widget: Widget) -> None:
        self.widget = widget

    def getValue(self) -> date | None:
        text, self.widget.modified = self.widget.text.strip(), False
        try:
            return date.fromisoformat(text) if text else None
        except ValueError:
            raise InputError(_("Write the date as year-month-day, such as 2026-03-31.")) from None

    def setValue(self, value: date | None) -> None:
        if not self.widget.modified:
            self.widget.text = value.isoformat() if value else ""


def createEnumControl[Member: StrEnum](
    comboBox: Widget, enumType: type[Member], noneText: str | None = None
) -> ComboBoxControl[Member | None]:
    """Offer None, shown as `noneText` or "Not given", followed by the members of `enumType`."""
    choices: dict[Member | None, str] = {None: noneText or _("Not given")}
    choices.update((member, capitalise_first_letter(translateMessage(str(member)))) for member in enumType)
    return ComboBoxControl(comboBox, choices)


def createYesNoControl(comboBox: Widget, noneText: str | None = None) -> ComboBoxControl[bool | None]:
    return ComboBoxControl(comboBox, {None: noneText or _("Not given"), True: _("Yes"), False: _("No")})


def setDisabledReason(widget: Widget, reason: str | None) -> None:
    """Disable `widget` and prepend `reason` to its tooltip, or enable it if `reason` is None."""
    if (toolTip := widget.property(_TOOL_TIP_PROPERTY)) is None:
        toolTip = widget.toolTip
        widget.setProperty(_TOOL_TIP_PROPERTY, toolTip)
    widget.enabled = not reason
    widget.toolTip = f"{reason}\n\n{toolTip}" if reason else toolTip


def showLines(label: Widget, *lines: str | None, isTranslated: bool = True) -> None:
    """Show the non-empty `lines` as plain text, and hide `label` if there are none."""
    label.textFormat = qt.Qt.PlainText
    label.text = "\n".join(translateMessage(line) if isTranslated else line for line in lines if line)
    label.visible = any(lines)
