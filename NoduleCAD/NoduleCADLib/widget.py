"""NoduleCAD's panel."""

from typing import override

from slicer.i18n import tr as _

from lesioncad.images.grid import Point
from lesioncad.lung.advice.exam import ChestAdvice
from lesioncad.lung.findings import ChestFindings
from lesioncad.lung.review import ChestReview, NoduleReview
from lesioncad.slicer_common.scene import slice_views
from lesioncad.slicer_common.widgets.base import LesionPanel
from lesioncad.slicer_common.widgets.controls import setDisabledReason, showLines
from lesioncad.slicer_common.widgets.input_section import InputSection
from lesioncad.slicer_common.widgets.prior_section import PriorSection
from NoduleCADLib.logic import ChestCase, NoduleCADLogic
from NoduleCADLib.panel_types import ChestViewState
from NoduleCADLib.sections.candidates import CandidatesSection
from NoduleCADLib.sections.exam import ExamSection
from NoduleCADLib.sections.lobes import LobesSection
from NoduleCADLib.sections.methods import MethodsSection
from NoduleCADLib.sections.nodule import NoduleSection

_MAX_FIELD_OF_VIEW_MM = 120


class NoduleCADWidget(LesionPanel[ChestFindings, ChestReview, NoduleReview, ChestAdvice]):
    logic: NoduleCADLogic
    windowLevelHu = (1500, -600)

    @override
    def createLogic(self) -> NoduleCADLogic:
        return NoduleCADLogic(defersWeakCandidates=True)

    @override
    def setupModule(self) -> None:
        ui, logic, actions, bindings = self.ui, self.logic, self.actions, self.bindings
        ui.mainButton.text = _("Find nodules")
        ui.mainButton.toolTip = _("Search the lungs, and outline and rate each candidate. Clicked nodules are kept.")
        self._arrangeWidgets()
        self.inputSection = InputSection(self, self.logic.importSegmentation)
        self.priorSection = PriorSection(ui.priorContainer, self, logic, actions, bindings)
        self._candidatesSection = CandidatesSection(ui, self, logic, actions, bindings)
        self._noduleSection = NoduleSection(ui, logic, bindings)
        self._examSection = ExamSection(ui, self, logic, actions, bindings)
        self._lobesSection = LobesSection(ui, logic, actions)
        self._methodsSection = MethodsSection(ui, logic, bindings)
        self.prompts.connectPointButton(ui.addButton, self._addNodule)
        actions.connectButton(ui.previousButton, lambda: self.selectAdjacentLesion(-1))
        actions.connectButton(ui.nextButton, lambda: self.selectAdjacentLesion(1))
        actions.connectButton(ui.drawButton, self._drawNodule)
        actions.connectLesionButton(ui.editButton, self._editNodule)

    @override
    def updateWidgets(self, state: ChestViewState) -> None:
        ui = self.ui
        for button in (ui.addButton, ui.drawButton):
            setDisabledReason(button, state.noVolumeReason)
        showLines(
            ui.promptLabel, _("Click inside each nodule. Right-click to finish.") if ui.addButton.checked else None
        )
        self.inputSection.updateWidgets(state)
        self.priorSection.updateWidgets(state)
        self._methodsSection.updateWidgets()
        if view := state.caseView:
            self._candidatesSection.updateWidgets(view)
            self._noduleSection.updateWidgets(view)
            self._examSection.updateWidgets(view)
            self._lobesSection.updateWidgets(view)

    @override
    def onMainButton(self) -> None:
        """The first detection adds to the reader's nodules; a repeated one replaces the case."""
        case = self.case
        if case and self.logic.isUpToDate(case) and not case.findings.notes.was_searched:
            self.actions.startJob(
                self.logic.searchBeside(case), _("Searching"), self._candidatesSection.selectNextUndecided
            )
        else:
            super().onMainButton()

    @override
    def selectLesion(self, label: int | None) -> None:
        super().selectLesion(label)
        if label:
            slice_views.limitFieldOfView(_MAX_FIELD_OF_VIEW_MM)

    @override
    def selectFirstLesion(self) -> None:
        if case := self.case:
            self._examSection.applyRememberedSetting(case)
        super().selectFirstLesion()

    @override
    def drawLesion(self, case: ChestCase) -> None:
        self._examSection.applyRememberedSetting(case)
        super().drawLesion(case)

    def _arrangeWidgets(self) -> None:
        ui = self.ui
        for button in (ui.addButton, ui.drawButton):
            ui.mainRow.layout().addWidget(button)
        self.tabs.addPage(_("Nodule"), ui.nodulePage)
        self.tabs.addPage(_("Override"), ui.overridePage)
        self.tabs.addPage(_("Exam"), ui.examPage)
        self.tabs.addPage(_("Prior"), ui.priorPage)
        self.addAdviceWidgets(ui.adviceArea)

    def _addNodule(self, points_lps_mm: list[Point]) -> None:
        self.actions.startJob(
            self.logic.addNodule(self.volumeNode, points_lps_mm[0]), _("Outlining"), self._onNoduleAdded
        )

    def _onNoduleAdded(self, label: int) -> None:
        if case := self.case:
            self._examSection.applyRememberedSetting(case)
            self.selectedLabel = label
            slice_views.scrollViewsToPoint(self.logic.buildTableRows(case)[label].centre_lps_mm)
            if label in case.getEditedLabels():
                self.actions.showMessage(_("You have edited this nodule's outline by hand, so it was kept."))

    def _drawNodule(self) -> None:
        if case := self.case:
            self.drawLesion(case)
        else:
            createEmptyCase = self.logic.analyseSeedPoints(self.volumeNode, [])
            self.actions.startJob(createEmptyCase, _("Sending the scan"), self.drawLesion)

    def _editNodule(self, case: ChestCase, label: int) -> None:
        self.logic.changeLesion(case, label, accepted=True)  # An unreported segment could be hidden during the edit.
        self.prompts.stopPrompt()
        self.editLesionSegment(case, label)
