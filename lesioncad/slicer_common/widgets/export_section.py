"""The section that shows the impression and exports the case."""

from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from lesioncad.errors import InputError
from lesioncad.slicer_common.logic.base import LesionLogic
from lesioncad.slicer_common.logic.dicom_database import addToDicomDatabase
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.controls import Widget, setDisabledReason, showLines
from lesioncad.slicer_common.widgets.signing_section import SigningSection
from lesioncad.slicer_common.widgets.view_state import ViewState
from lesioncad.worker.protocol import PartialExportError

_EXPORT_DIRECTORY_KEY = "LesionCAD/ExportFolder"


class ExportSection:
    def __init__(
        self, ui: Any, dialogParent: Widget, logic: LesionLogic[Any, Any, Any], actions: ActionRunner[Any, Any]
    ) -> None:
        self._ui = ui
        self._dialogParent = dialogParent
        self._logic = logic
        self._actions = actions
        self._exportedCase: CaseNode[Any, Any] | None = None
        self._reportPath = Path()
        actions.connectCaseButton(ui.copyButton, self._copyImpression)
        actions.connectCaseButton(ui.exportButton, self._exportCase)
        actions.connectButton(ui.openReportButton, self._openReport)
        self._signingSection = SigningSection(ui, logic, actions)
        for box in (ui.identifyBox, ui.databaseBox):
            box.connect("toggled(bool)", self._updateDicomBoxes)
        self._updateDicomBoxes()

    def updateWidgets(self, state: ViewState[Any, Any, Any]) -> None:
        ui, view = self._ui, state.caseView
        self._signingSection.updateWidgets(state)
        impression = self._logic.formatFullImpression(view.case, view.advice) if view and view.isUpToDate else None
        showLines(ui.impressionLabel, impression, isTranslated=False)  # It must equal the exported text.
        noFindingsReason = None if impression else _("There are no findings for this volume yet.")
        for button in (ui.copyButton, ui.exportButton):
            setDisabledReason(button, state.busyReason or noFindingsReason)
        isExported = view and view.case == self._exportedCase
        setDisabledReason(ui.openReportButton, None if isExported else _("Export first."))

    def _updateDicomBoxes(self) -> None:
        reason = None if self._ui.identifyBox.checked else _("DICOM objects always identify the patient.")
        setDisabledReason(self._ui.databaseBox, reason)
        impliedReason = _("They are written in order to add them to the database.")
        setDisabledReason(self._ui.dicomBox, reason or (impliedReason if self._ui.databaseBox.checked else None))

    def _copyImpression(self, case: CaseNode[Any, Any]) -> None:
        def onUpdated(_result: None) -> None:
            slicer.app.clipboard().setText(self._logic.impression(case))
            self._actions.showMessage(_("The impression is on the clipboard."))

        self._actions.startJob(self._logic.update(case), _("Measuring"), onUpdated)

    def _exportCase(self, case: CaseNode[Any, Any]) -> None:
        settings, caption = slicer.app.userSettings(), _("Choose the parent directory for the export")
        initialDirectory = settings.value(_EXPORT_DIRECTORY_KEY) or ""
        if directory := qt.QFileDialog.getExistingDirectory(self._dialogParent, caption, initialDirectory):
            settings.setValue(_EXPORT_DIRECTORY_KEY, directory)
            identify = self._ui.identifyBox.checked
            addToDatabase = identify and self._ui.databaseBox.checked
            dicom = addToDatabase or (identify and self._ui.dicomBox.checked)
            self._actions.startJob(
                self._writeFiles(case, Path(directory), identify, dicom, addToDatabase),
                _("Exporting"),
                lambda reportPath: self._actions.showMessage(_formatDestination(reportPath)),
            )

    async def _writeFiles(
        self, case: CaseNode[Any, Any], parentDirectory: Path, identify: bool, dicom: bool, addToDatabase: bool
    ) -> Path:
        try:
            reportPath = await self._logic.export(case, parentDirectory, identify, dicom)
        except PartialExportError as error:
            self._exportedCase, self._reportPath = case, error.report_path
            raise InputError(f"{error}\n{_formatDestination(error.report_path)}") from None
        self._exportedCase, self._reportPath = case, reportPath
        try:
            if addToDatabase:
                addToDicomDatabase(reportPath.parent)
        except InputError as error:
            raise InputError(f"{error}\n{_formatDestination(reportPath)}") from None
        return reportPath

    def _openReport(self) -> None:
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._reportPath)))


def _formatDestination(reportPath: Path) -> str:
    return str(_("Exported to {directory}")).format(directory=reportPath.parent)
