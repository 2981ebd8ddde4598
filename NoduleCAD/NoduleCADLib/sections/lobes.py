"""The lobes' volumes, and the button that shows the lobes in the views."""

from typing import Any

from slicer.i18n import tr as _

from lesioncad.report.chest import panel_text
from lesioncad.slicer_common.widgets.controls import setDisabledReason, showLines
from NoduleCADLib.logic import ChestCase, NoduleCADLogic
from NoduleCADLib.panel_types import ChestActions, ChestView


class LobesSection:
    def __init__(self, ui: Any, logic: NoduleCADLogic, actions: ChestActions) -> None:
        self._ui = ui
        self._logic = logic
        self._actions = actions
        actions.connectCaseButton(ui.lobesButton, self._toggleLobes)

    def updateWidgets(self, view: ChestView) -> None:
        ui, isShown = self._ui, self._logic.areLobesShown(view.case)
        showLines(ui.lobesLabel, *panel_text.format_lobes(view.findings))
        ui.lobesButton.text = _("Hide the lobes") if isShown else _("Show the lobes")
        hasLobes = isShown or view.findings.notes.lobes
        setDisabledReason(ui.lobesButton, None if hasLobes else _("No lobes were segmented in this scan."))

    def _toggleLobes(self, case: ChestCase) -> None:
        self._actions.startJob(self._logic.showLobes(case, not self._logic.areLobesShown(case)), _("Drawing the lobes"))
