"""The section that calibrates the image, by a line of known length or by a typed pixel size."""

from dataclasses import replace
from typing import Any

from slicer.i18n import tr as _

from lesioncad.images.grid import Point
from lesioncad.report.thyroid import panel_text
from lesioncad.slicer_common.widgets.controls import CheckBoxControl, SpinBoxControl, setDisabledReason, showLines
from lesioncad.slicer_common.widgets.prompts import PromptController
from lesioncad.thyroid.findings import Chord, ThyroidNodule
from lesioncad.thyroid.measurement.size import ViewMeasurements
from ThyroidUSLib.panel_types import ThyroidActions, ThyroidBindings, ThyroidSelection
from ThyroidUSLib.scene import frames
from ThyroidUSLib.scene.calibration import (
    WHOLE_IMAGE_LABEL,
    Calibration,
    getCalibrations,
    getEffectiveCalibration,
    setCalibration,
)
from ThyroidUSLib.scene.exam import ThyroidCase
from ThyroidUSLib.sections.drag_button import toggleDragPrompt


class CalibrationSection:
    def __init__(
        self,
        ui: Any,
        selection: ThyroidSelection,
        actions: ThyroidActions,
        bindings: ThyroidBindings,
        prompts: PromptController,
    ) -> None:
        self._ui = ui
        self._selection = selection
        actions.connectButton(
            ui.lineButton,
            lambda: toggleDragPrompt(prompts, ui.lineButton, selection.volumeNode, self._setLine, isBox=False),
        )
        actions.connectCaseButton(ui.clearScaleButton, lambda case: self._storeCalibration(case, Calibration()))
        bindings.bindControl(
            SpinBoxControl(ui.lengthSpin),
            lambda view: getEffectiveCalibration(view.case, view.selectedLabel).line_mm,
            self._setLineLength,
        )
        bindings.bindControl(
            SpinBoxControl(ui.pixelSpin),
            lambda view: getEffectiveCalibration(view.case, view.selectedLabel).pixel_mm,
            lambda case, pixel_mm: self._storeCalibration(case, Calibration(pixel_mm=pixel_mm)),
        )
        bindings.bindLesionControl(
            CheckBoxControl(ui.separateScaleBox),
            lambda view: view.selectedLabel in getCalibrations(view.case),
            lambda case, label, isSeparate: setCalibration(case, Calibration() if isSeparate else None, label),
        )

    def updateWidgets(self, case: ThyroidCase, nodule: ThyroidNodule, measurements: ViewMeasurements) -> None:
        calibration = getEffectiveCalibration(case, nodule.label)
        lines = panel_text.format_pixel_size(
            measurements, nodule, has_line=bool(calibration.line), has_length=bool(calibration.line_mm)
        )
        showLines(self._ui.scaleLabel, *lines)
        isEmpty = calibration == Calibration()
        setDisabledReason(self._ui.clearScaleButton, _("You have entered no calibration.") if isEmpty else None)

    def _storeCalibration(self, case: ThyroidCase, calibration: Calibration) -> None:
        """Store it for the selected nodule if that has a separate calibration, and otherwise for the image."""
        label = self._selection.selectedLabel or WHOLE_IMAGE_LABEL
        setCalibration(case, calibration, label if label in getCalibrations(case) else WHOLE_IMAGE_LABEL)

    def _setLineLength(self, case: ThyroidCase, length_mm: float | None) -> None:
        calibration = getEffectiveCalibration(case, self._selection.selectedLabel)
        self._storeCalibration(case, replace(calibration, line_mm=length_mm, pixel_mm=None))

    def _setLine(self, ends_lps_mm: list[Point]) -> None:
        """Store a new line. It does not inherit the length of a previous line."""
        if case := self._selection.case:
            frameIndex, ends_xy = frames.mapWorldToPixels(case.volumeNode, ends_lps_mm)
            previous = getEffectiveCalibration(case, self._selection.selectedLabel)
            line, length_mm = Chord(*map(tuple, ends_xy.tolist())), None if previous.line else previous.line_mm
            self._storeCalibration(case, Calibration(line=line, frame=frameIndex, line_mm=length_mm))
            self._ui.lengthSpin.setFocus()
            self._ui.lengthSpin.selectAll()
