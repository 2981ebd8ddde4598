"""The base of the three panels: volume selection, the main button, progress, and the refresh cycle.

A module's own form is inserted into `base.ui`. It must define a `lesionTable`, a widget `results` that is shown once
there are findings, and a widget `advanced` that is moved into the last tab. `setupModule` moves everything but the list
into tabs or the advice area; a `confirmedBox` is moved below the advice.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from pathlib import Path
from typing import ClassVar

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from lesioncad.errors import InputError
from lesioncad.slicer_common import installer
from lesioncad.slicer_common.logic.base import LesionLogic
from lesioncad.slicer_common.scene import segmentations, slice_views
from lesioncad.slicer_common.scene.case_node import CaseNode
from lesioncad.slicer_common.scene.observer import SceneObserver
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.slicer_common.translation.messages import translateMessage
from lesioncad.slicer_common.widgets.actions import ActionRunner
from lesioncad.slicer_common.widgets.bindings import ControlBindings
from lesioncad.slicer_common.widgets.controls import Widget, setDisabledReason, showLines
from lesioncad.slicer_common.widgets.editor_return import hideReturnButton, showReturnButton
from lesioncad.slicer_common.widgets.export_section import ExportSection
from lesioncad.slicer_common.widgets.lesion_table import LesionTable
from lesioncad.slicer_common.widgets.message import MessageLabel
from lesioncad.slicer_common.widgets.prompts import PromptController
from lesioncad.slicer_common.widgets.setup_section import SetupSection
from lesioncad.slicer_common.widgets.shortcuts import addButtonShortcut, addShortcut
from lesioncad.slicer_common.widgets.tabs import DetailTabs
from lesioncad.slicer_common.widgets.view_state import CaseView, ViewState


class LesionPanel[Findings, Review, LesionReview, Advice](ScriptedLoadableModuleWidget, ABC):  # type: ignore[misc]
    logic: LesionLogic[Findings, Review, Advice]
    volumeTypes: ClassVar[tuple[str, ...]] = ("vtkMRMLScalarVolumeNode",)
    windowLevelHu: ClassVar[tuple[float, float] | None] = None

    # Abstract methods.

    @abstractmethod
    def createLogic(self) -> LesionLogic[Findings, Review, Advice]: ...

    @abstractmethod
    def setupModule(self) -> None:
        """Label the main button, and connect the module's own controls."""

    @abstractmethod
    def updateWidgets(self, state: ViewState[Findings, Review, Advice]) -> None:
        """Update the module's own widgets that are not bound. This must not modify the scene."""

    # Called by Slicer.

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self._loadForms()
        self.selectedLabel: int | None = None
        self.isEntered = False
        self.isRefreshing = False
        self._previousVolumeNode: MrmlNode = None
        self._previousBackgroundNode: MrmlNode = None
        self._attemptedUpdateKey: Hashable = None

        self.logic = self.createLogic()
        self.jobQueue = self.logic.jobQueue
        self.sceneObserver = SceneObserver(self.moduleName, self.refreshPanel)
        self.tabs = DetailTabs(self.ui.tabWidget)
        self._messageLabel = MessageLabel(self.ui.messageLabel, self.ui.progressRow)
        self.actions = ActionRunner[Findings, Review](self, self.jobQueue, self._messageLabel, self.refreshPanel)
        self.bindings = ControlBindings[Findings, Review, LesionReview, Advice](
            self, self.logic, self.actions, self.sceneObserver.scheduleCallback
        )
        self.prompts = PromptController(self.actions)
        self._lesionTable = LesionTable(self.ui.lesionTable, self.selectLesion)
        self._exportSection = ExportSection(self.ui, self.parent, self.logic, self.actions)
        self._setupSection = SetupSection(self.ui, self.parent, self.jobQueue.worker, self.actions)
        self.setupModule()
        self._connectCommonWidgets()
        self.tabs.addPage(_("Report"), self.ui.reportPage, needsFindings=False)
        self.tabs.addPage(_("Advanced"), self.ui.advancedPage, needsFindings=False)
        if hasattr(self.ui, "confirmedBox"):
            self.addAdviceWidgets(self.ui.confirmedBox)
        self.jobQueue.listeners.append(self._onJobsChanged)
        self.refreshPanel()
        if getattr(self.parent, "isEntered", False):  # Reload calls `setup` on an open module, but not `enter`.
            self.enter()

    def enter(self) -> None:
        self.isEntered, self._previousBackgroundNode = True, None
        hideReturnButton()
        installer.findMissingPackages.cache_clear()
        if not installer.findMissingPackages() and not self.jobQueue.currentJob:
            self.jobQueue.preloadModules(self.logic.preloadedModules)
        self.refreshPanel()
        if self.volumeNode:
            self.showVolumeInViews()

    def exit(self) -> None:
        self.isEntered = False
        self.prompts.stopPrompt()

    def cleanup(self) -> None:
        self.isEntered = False
        self.prompts.stopPrompt()
        self.jobQueue.listeners.remove(self._onJobsChanged)
        self.jobQueue.cancelAllJobs()
        self.jobQueue.worker.stopProcess()
        self.sceneObserver.removeObservers()

    # The selection.

    @property
    def volumeNode(self) -> MrmlNode:
        return self.ui.volumeSelector.currentNode()

    @property
    def case(self) -> CaseNode[Findings, Review] | None:
        return None if installer.findMissingPackages() else self.logic.getCase(self.volumeNode)

    def selectLesion(self, label: int | None) -> None:
        """Select a lesion's row, and centre the views on it."""
        self.selectedLabel = label
        if label and (case := self.case) and (row := self.logic.buildTableRows(case).get(label)):
            slice_views.centreViewsOnPoint(row.centre_lps_mm)
        self.refreshPanel()

    def selectAdjacentLesion(self, step: int) -> None:
        """Select the row that is `step` rows below the selected one, wrapping around."""
        if labels := list(self.logic.buildTableRows(case) if (case := self.case) else ()):
            index = labels.index(self.selectedLabel) + step if self.selectedLabel in labels else min(step, 0)
            self.selectLesion(labels[index % len(labels)])

    def selectFirstLesion(self) -> None:
        self.selectLesion(next(iter(self.logic.buildTableRows(case)), None) if (case := self.case) else None)
        slicer.util.resetThreeDViews()  # The camera starts at the origin, which may be far from the patient.

    def showVolumeInViews(self) -> None:
        slice_views.showVolume(self.volumeNode)
        if self.windowLevelHu:
            slice_views.setInitialWindowLevel(self.volumeNode, *self.windowLevelHu)

    # Actions.

    def openVolume(self, volumeNode: MrmlNode) -> None:
        """Select `volumeNode`, and press the main button unless it has findings."""
        self.ui.volumeSelector.setCurrentNode(volumeNode)
        self.refreshPanel()
        if not self.case:
            self.ui.mainButton.click()

    def onMainButton(self) -> None:
        """Analyse the selected volume, after a confirmation if that discards the reader's changes."""
        question = _("This replaces your edits to the outlines, and what you have entered for this volume. Go on?")
        case = self.case
        if case and self.logic.hasReaderChanges(case) and not slicer.util.confirmOkCancelDisplay(question):
            return
        self.actions.startJob(
            self.logic.analyseUnlessEdited(self.volumeNode),
            _("Sending the scan"),
            lambda _case: self.selectFirstLesion(),
        )

    def editLesionSegment(self, case: CaseNode[Findings, Review], label: int) -> None:
        slice_views.openSegmentEditor(case.segmentationNode, case.volumeNode, segmentations.getSegmentID(label))
        showReturnButton(self.moduleName)

    def drawLesion(self, case: CaseNode[Findings, Review]) -> None:
        self.actions.startJob(
            self.logic.addEmptyLesion(case), _("Adding a segment"), lambda label: self.editLesionSegment(case, label)
        )

    def removeLesion(self, case: CaseNode[Findings, Review], label: int) -> None:
        """Remove a lesion, after a confirmation if the reader has edited its segment."""
        question = _("You have edited this outline by hand. Remove it?")
        if label not in case.getEditedLabels() or slicer.util.confirmOkCancelDisplay(question):
            self.actions.startJob(self.logic.removeLesion(case, label), _("Measuring"))

    # The refresh cycle.

    def refreshPanel(self) -> None:
        """Compute the view state once, update the display nodes from it, and then update the widgets."""
        if self.isRefreshing or self.sceneObserver.isStopped:
            return
        self.isRefreshing = True
        try:
            self._synchroniseVolumeWithViews()
            try:
                self._startUpdateIfOutdated()
                state = self._buildViewState(self.case)
                self._updateScene(state)
                self.bindings.updateControls(state.caseView)
                self.updateWidgets(state)
            except InputError as error:
                self.actions.showMessage(str(error), isError=True)
                state = self._buildViewState(None)
                self._updateScene(state)
            self._updateCommonWidgets(state)
        finally:
            self.isRefreshing = False
            self.sceneObserver.updateObservers()

    def _synchroniseVolumeWithViews(self) -> None:
        """Make the selector and the views show the same volume, whichever of them the reader changed."""
        backgroundNode = slice_views.getBackgroundVolume()
        isNewBackground = backgroundNode and backgroundNode is not self._previousBackgroundNode
        if self.isEntered and isNewBackground and backgroundNode.GetClassName() in self.volumeTypes:
            self.ui.volumeSelector.setCurrentNode(backgroundNode)
        if (volumeNode := self.volumeNode) is not self._previousVolumeNode:
            self._previousVolumeNode, self.selectedLabel = volumeNode, None
            self.prompts.stopPrompt()
            self.actions.showMessage(None)
            if volumeNode and self.isEntered:
                self.showVolumeInViews()
        self._previousBackgroundNode = slice_views.getBackgroundVolume()

    def _startUpdateIfOutdated(self) -> None:
        """Start an update. A cancelled or failed one is not retried until the case changes or the reader asks."""
        if not (case := self.case) or self.logic.isUpToDate(case):
            self._attemptedUpdateKey = None
            return
        updateKey = case.node.GetID(), self.logic.getModificationKey(case)
        if not self.jobQueue.currentJob and updateKey != self._attemptedUpdateKey:
            if self._attemptedUpdateKey:
                self.actions.showMessage(None)  # Clear the previous attempt's error.
            self._attemptedUpdateKey = updateKey
            self.actions.startJob(self.logic.update(case), _("Measuring"))

    def _buildViewState(self, case: CaseNode[Findings, Review] | None) -> ViewState[Findings, Review, Advice]:
        isBusy = bool(self.jobQueue.currentJob)
        if not case:
            return ViewState(self.volumeNode, isBusy, None)
        advice, isUpToDate = self.logic.advice(case), self.logic.isUpToDate(case)
        rows = self.logic.formatTableRows(case, advice) if isUpToDate or isBusy else {}
        if self.selectedLabel not in rows:
            self.selectedLabel = None
        return ViewState(self.volumeNode, isBusy, CaseView(case, advice, rows, self.selectedLabel, isUpToDate))

    def _updateScene(self, state: ViewState[Findings, Review, Advice]) -> None:
        if view := state.caseView:
            self.logic.updateDisplayNodes(view.case, view.rows, view.selectedLabel)
        if self.isEntered:
            slice_views.hideFindingsOfOtherVolumes(state.volumeNode)

    def _updateCommonWidgets(self, state: ViewState[Findings, Review, Advice]) -> None:
        ui, view = self.ui, state.caseView
        isUpToDate = bool(view and view.isUpToDate)
        setDisabledReason(ui.mainButton, state.noVolumeReason or state.busyReason)
        setDisabledReason(ui.exampleButton, state.busyReason)
        hasFindings = bool(view) and (isUpToDate or state.isBusy)
        for container in (ui.results, ui.adviceContainer):
            container.visible, container.enabled = hasFindings, isUpToDate
        self.tabs.setFindingsState(hasFindings, isUpToDate)
        ui.measureButton.visible = bool(view) and not isUpToDate and not state.isBusy
        otherSegmentCount = segmentations.countOtherSegments(view.case.segmentationNode) if view else 0
        hint = _("Segments added in Segment Editor are not counted as lesions ({count}).")
        showLines(
            ui.hintLabel, state.noVolumeReason, hint.format(count=otherSegmentCount) if otherSegmentCount else None
        )
        self._lesionTable.setRows(view.rows if view else {}, view.selectedLabel if view else None)
        self._setupSection.updateWidgets(state)
        self._exportSection.updateWidgets(state)
        self._updateProgressBar()
        self._messageLabel.ensureVisible()

    def _updateProgressBar(self) -> None:
        job = self.jobQueue.currentJob
        self.ui.progressRow.visible = bool(job)
        if job:
            self.ui.progressBar.value = round(100 * job.progressFraction)
            self.ui.progressBar.setFormat(translateMessage(job.statusText))

    def _onJobsChanged(self) -> None:
        self._updateProgressBar()
        self.sceneObserver.scheduleCallback()

    # Setup.

    def addAdviceWidgets(self, *widgets: Widget) -> None:
        """Move `widgets` below the tabs, where they are visible whichever page is open."""
        for widget in widgets:
            self.ui.adviceContainer.layout().addWidget(widget)

    def _loadForms(self) -> None:
        baseForm = slicer.util.loadUI(str(Path(__file__).with_name("base.ui")))
        moduleForm = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        slicer.util.childWidgetVariables(baseForm).body.layout().addWidget(moduleForm)
        self.layout.addWidget(baseForm)
        self.ui = slicer.util.childWidgetVariables(baseForm)
        self.ui.advancedContainer.layout().addWidget(self.ui.advanced)
        self.ui.volumeSelector.nodeTypes = list(self.volumeTypes)
        self.ui.volumeSelector.setMRMLScene(slicer.mrmlScene)

    def _connectCommonWidgets(self) -> None:
        ui, actions = self.ui, self.actions
        ui.volumeSelector.connect("currentNodeIDChanged(QString)", self.sceneObserver.scheduleCallback)
        ui.cancelButton.connect("clicked()", self.jobQueue.cancelAllJobs)
        addShortcut(ui.lesionTable, "N", lambda: self.selectAdjacentLesion(1))
        addShortcut(ui.lesionTable, "P", lambda: self.selectAdjacentLesion(-1))
        addButtonShortcut(getattr(ui, "addButton", ui.mainButton), "C")
        actions.connectButton(ui.mainButton, self.onMainButton)
        actions.connectButton(ui.exampleButton, lambda: actions.startJob(self._addExample(), _("Drawing the example")))
        actions.connectCaseButton(
            ui.measureButton, lambda case: actions.startJob(self.logic.update(case), _("Measuring"))
        )

    async def _addExample(self) -> None:
        self.ui.volumeSelector.setCurrentNode(await self.logic.addExampleVolume())
