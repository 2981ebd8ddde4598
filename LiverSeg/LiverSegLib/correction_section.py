"""The controls that correct the selected lesion."""

from functools import partial
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from lesioncad.images.grid import Point
from lesioncad.liver.corrections import Correction, Diameter, NotLiver, Offset, Split
from lesioncad.slicer_common.scene.markups import MarkupsPrompt
from lesioncad.slicer_common.widgets.controls import setDisabledReason
from LiverSegLib.drag_handles import DragHandles

if TYPE_CHECKING:
    from LiverSegLib.widget import LiverSegWidget, LiverView

_LINE = "vtkMRMLMarkupsLineNode"


class CorrectionSection:
    def __init__(self, panel: "LiverSegWidget") -> None:
        self._panel, ui, actions = panel, panel.ui, panel.actions
        self.rulerHandles = DragHandles(_LINE, self._onRulerDragged)
        ui.rulerButton.connect("toggled(bool)", panel.sceneObserver.scheduleCallback)
        ui.offsetSlider.connect("valueChanged(int)", self._onOffsetChanged)
        panel.prompts.connectPointButton(ui.mergeButton, self._mergeAtPoint)
        createPrompt = partial(MarkupsPrompt, _LINE, 2)
        actions.connectButton(
            ui.splitButton, lambda: panel.prompts.togglePrompt(ui.splitButton, createPrompt, self._splitLesion)
        )
        actions.connectLesionButton(ui.notLiverButton, lambda _case, label: self._startCorrection(NotLiver(label)))
        actions.connectCaseButton(
            ui.undoButton, lambda case: actions.startJob(panel.logic.undoCorrection(case), _("Measuring"))
        )

    def updateWidgets(self, view: "LiverView | None") -> None:
        ui = self._panel.ui
        row = (
            view.rows.get(view.selectedLabel or 0)
            if view and view.isUpToDate and self._panel.isEntered and ui.rulerButton.checked
            else None
        )
        rulers = row.rulers.values() if row else ()
        self.rulerHandles.showPoints([("", end) for ruler in rulers for end in (ruler.start_lps_mm, ruler.end_lps_mm)])
        if view:
            for widget in (ui.offsetSlider, ui.mergeButton, ui.notLiverButton):
                setDisabledReason(widget, view.noSelectionReason)
            canUndo = self._panel.logic.canUndoCorrection(view.case)
            setDisabledReason(ui.undoButton, None if canUndo else _("There is no correction to undo."))

    def _onRulerDragged(self, _index: int, ends_lps_mm: list[Point]) -> None:
        self._startCorrection(Diameter(ends_lps_mm[0], ends_lps_mm[1], self._panel.selectedLabel))

    def _onOffsetChanged(self, offset_mm: int) -> None:
        if offset_mm and (label := self._panel.selectedLabel):
            self._panel.ui.offsetSlider.value = 0
            self._startCorrection(Offset(label, offset_mm))

    def _mergeAtPoint(self, points_lps_mm: list[Point]) -> None:
        panel = self._panel
        panel.prompts.stopPrompt()
        if (case := panel.case) and (label := panel.selectedLabel):
            panel.actions.startJob(panel.logic.mergeLesionAtPoint(case, label, points_lps_mm[0]), _("Correcting"))

    def _splitLesion(self, points_lps_mm: list[Point]) -> None:
        self._startCorrection(Split(*points_lps_mm))

    def _startCorrection(self, correction: Correction) -> None:
        if case := self._panel.case:
            self._panel.actions.showMessage(None)
            self._panel.actions.startJob(self._panel.logic.correctLesions(case, correction), _("Correcting"))
