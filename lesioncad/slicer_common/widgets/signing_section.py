"""The report's free text, the reader's name and the Sign button."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from lesioncad.report.signature import format_signature
from lesioncad.slicer_common.logic.base import LesionLogic
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.controls import Widget, setDisabledReason, showLines
from lesioncad.slicer_common.widgets.view_state import ViewState

_READER_KEY = "LesionCAD/Reader"


class SigningSection:
    def __init__(self, ui: Any, logic: LesionLogic[Any, Any, Any], actions: ActionRunner[Any, Any]) -> None:
        self._ui = ui
        self._logic = logic
        self._actions = actions
        self._shownCase: CaseNode[Any, Any] | None = None
        self._editorsByField = {
            "indication": ui.indicationEdit,
            "other_findings": ui.otherFindingsEdit,
            "impression_addition": ui.impressionAdditionEdit,
        }
        for editor in self._editorsByField.values():
            editor.connect("textChanged()", self._storeFreeText)
        ui.readerLine.connect("textEdited(QString)", self._storeReader)
        actions.connectCaseButton(ui.signButton, self._signReport)

    def updateWidgets(self, state: ViewState[Any, Any, Any]) -> None:
        ui, view = self._ui, state.caseView
        self._shownCase = view.case if view else None
        freeText = self._logic.getFreeText(view.case) if view else None
        for name, editor in self._editorsByField.items():
            _showText(editor, getattr(freeText, name, None) or "")
        if ui.readerLine.text != (reader := slicer.app.userSettings().value(_READER_KEY) or ""):
            ui.readerLine.text = reader  # Another module may have changed it.
        signature = self._logic.updateSignature(view.case, view.advice) if view and view.isUpToDate else None
        showLines(ui.signatureLabel, format_signature(signature) if signature else None)
        ui.signButton.text = _("Signed") if signature else _("Sign")
        reason: str | None
        if signature:
            reason = format_signature(signature)
        else:
            reason = (
                None if view and view.isUpToDate and not view.advice.provisional else _("Confirm the findings first.")
            )
        setDisabledReason(ui.signButton, state.busyReason or reason)

    def _storeFreeText(self) -> None:
        if self._shownCase:
            texts = {name: editor.plainText for name, editor in self._editorsByField.items()}
            self._logic.changeFreeText(self._shownCase, **texts)

    def _storeReader(self, reader: str) -> None:
        slicer.app.userSettings().setValue(_READER_KEY, reader)

    def _signReport(self, case: CaseNode[Any, Any]) -> None:
        if reader := self._ui.readerLine.text.strip():
            self._actions.startJob(self._logic.signReport(case, reader), _("Signing"))
        else:
            self._actions.showMessage(_("Enter the reader's name on the Report tab, then sign."), isError=True)


def _showText(editor: Widget, text: str) -> None:
    """Leave `editor` alone if it only differs by the white space that is being typed."""
    if editor.plainText.strip() != text:
        wasBlocked = editor.blockSignals(True)
        editor.setPlainText(text)
        editor.blockSignals(wasBlocked)
