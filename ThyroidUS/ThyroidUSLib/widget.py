"""ThyroidUS's panel."""

from typing import override

import slicer
from slicer.i18n import tr as _

from lesioncad.images.grid import Point
from lesioncad.models.names import THYROID_SEGMENTATION_MODEL
from lesioncad.report.thyroid import panel_text
from lesioncad.slicer_common.job_queue import JobCoroutine
from lesioncad.slicer_common.scene import segmentations, slice_views
from lesioncad.slicer_common.scene.volumes import MrmlNode
from lesioncad.slicer_common.widgets.base import LesionPanel
from lesioncad.slicer_common.widgets.controls import CheckBoxControl, ComboBoxControl, setDisabledReason, showLines
from lesioncad.slicer_common.widgets.model_accuracy import formatModelAccuracy
from lesioncad.thyroid.advice import ThyroidAdvice
from lesioncad.thyroid.findings import Method, SuspicionClassifier
from lesioncad.thyroid.review import Guideline, NoduleReview, Review
from ThyroidUSLib.logic import AS_DRAWN_OPTION, CLASSIFIER_OPTION, METHOD_OPTION, AddedNodules, ThyroidUSLogic
from ThyroidUSLib.panel_types import ThyroidView, ThyroidViewState
from ThyroidUSLib.scene import contour_editor, exam, exam_images, frames, sequences
from ThyroidUSLib.scene.calibration import getEffectiveCalibration
from ThyroidUSLib.scene.exam import ThyroidCase
from ThyroidUSLib.scene.source_files import findSourceFile
from ThyroidUSLib.sections.calibration import CalibrationSection
from ThyroidUSLib.sections.cine import CineSection
from ThyroidUSLib.sections.drag_button import createBoxPrompts, toggleDragPrompt
from ThyroidUSLib.sections.follow_up import FollowUpSection
from ThyroidUSLib.sections.gland import GlandSection
from ThyroidUSLib.sections.other_plane import OtherPlaneSection
from ThyroidUSLib.sections.sizes import SizeSection
from ThyroidUSLib.sections.thumbnails import ThumbnailSection
from ThyroidUSLib.sections.worksheet import WorksheetSection
from ThyroidUSLib.tasks import SegmentationPrompts
from ThyroidUSLib.ultrasound_data import ImageFindings

_ONE_UP_LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView


class ThyroidUSWidget(LesionPanel[ImageFindings, Review, NoduleReview, ThyroidAdvice]):
    logic: ThyroidUSLogic
    volumeTypes = exam_images.VOLUME_TYPES

    @override
    def createLogic(self) -> ThyroidUSLogic:
        return ThyroidUSLogic()

    @override
    def setupModule(self) -> None:
        ui, actions = self.ui, self.actions
        ui.mainButton.text, ui.mainButton.checkable = _("Outline a nodule in a box"), True
        ui.mainButton.toolTip = _("Then drag a box closely around the nodule, or click two opposite corners.")
        self._cineSection = CineSection(ui, self, self.sceneObserver.scheduleCallback)
        self._calibrationSection = CalibrationSection(ui, self, actions, self.bindings, self.prompts)
        self._worksheetSection = WorksheetSection(ui, self.logic, actions, self.bindings)
        self._sizeSection = SizeSection(ui, self, self.logic, actions, self.bindings, self.prompts)
        self._glandSection = GlandSection(ui, self.logic, self.bindings)
        self._followUpSection = FollowUpSection(ui, self, self.logic, actions, self.bindings)
        self._thumbnailSection = ThumbnailSection(ui, self, self.logic, actions, self._switchToVolume)
        self._otherPlaneSection = OtherPlaneSection(
            ui, self, self.logic, actions, self.prompts, self._startSegmentation
        )
        self._previousLayout: int | None = None
        self._bindExamFields()
        self._arrangeTabs()
        self.prompts.connectContourButton(ui.traceButton, self._segmentFromContour)
        actions.connectButton(ui.searchButton, self._detectNodules)
        actions.connectButton(ui.readButton, self._reloadFromFile)
        actions.connectLesionButton(ui.adjustButton, self._toggleContourEditing)
        actions.connectLesionButton(ui.editButton, self.editLesionSegment)
        actions.connectLesionButton(ui.removeButton, self.removeLesion)
        self._bindOptions()

    @override
    def enter(self) -> None:
        """Also show the red view alone, since an ultrasound image has no other plane."""
        layoutManager = slicer.app.layoutManager()
        if layoutManager.layout != _ONE_UP_LAYOUT:
            self._previousLayout = layoutManager.layout
            layoutManager.setLayout(_ONE_UP_LAYOUT)
        super().enter()

    @override
    def editLesionSegment(self, case: ThyroidCase, label: int) -> None:
        """Keep the one-up layout in Segment Editor."""
        previousLayout, self._previousLayout = self._previousLayout, None
        super().editLesionSegment(case, label)
        self._previousLayout = previousLayout

    @override
    def exit(self) -> None:
        """Also restore the layout, and stop contour editing, since the curve could overwrite work in Segment Editor."""
        super().exit()
        if self._previousLayout is not None and slicer.app.layoutManager().layout == _ONE_UP_LAYOUT:
            slicer.app.layoutManager().setLayout(self._previousLayout)
        if (case := self.case) and contour_editor.getContourLabel(case):
            self._stopContourEditing(case)

    @override
    def cleanup(self) -> None:
        self._cineSection.removeObservers()
        super().cleanup()

    def _arrangeTabs(self) -> None:
        ui = self.ui
        self.tabs.addPage(_("Nodule"), ui.noduleDetails)
        self.tabs.addPage(_("Size"), ui.sizePage)
        self.tabs.addPage(_("Gland"), ui.glandPage)
        self.tabs.addPage(_("Prior"), ui.priorPage)
        self.tabs.addPage(_("Images"), ui.imagesPage, needsFindings=False)
        self.addAdviceWidgets(ui.levelLabel, ui.adviceLabel, ui.otherImagesLabel)

    def _bindExamFields(self) -> None:
        logic = self.logic
        self.bindings.bindControl(
            ComboBoxControl(self.ui.guidelineBox, {guideline: guideline.full_name for guideline in Guideline}),
            lambda view: logic.getReview(view.case).guideline,
            lambda case, guideline: logic.changeReview(case, guideline=guideline),
        )
        self.bindings.bindControl(
            CheckBoxControl(self.ui.confirmedBox),
            lambda view: logic.getReview(view.case).confirmed,
            lambda case, isConfirmed: logic.changeReview(case, confirmed=isConfirmed),
        )

    def _bindOptions(self) -> None:
        methods = {Method.AUTO: _("Auto (a network)"), Method.RBAC: _("RBAC (an active contour)")}
        classifiers = {
            SuspicionClassifier.AUTO: _("Auto"),
            SuspicionClassifier.SVM: _("SVM"),
            SuspicionClassifier.KNN: _("kNN"),
            SuspicionClassifier.BAYES: _("Naive Bayes"),
        }
        self.bindings.bindOption(ComboBoxControl(self.ui.methodBox, methods), METHOD_OPTION)
        self.bindings.bindOption(ComboBoxControl(self.ui.classifierBox, classifiers), CLASSIFIER_OPTION)
        self.bindings.bindOption(CheckBoxControl(self.ui.asDrawnBox), AS_DRAWN_OPTION)

    # Widgets.

    @override
    def updateWidgets(self, state: ThyroidViewState) -> None:
        ui, volumeNode = self.ui, state.volumeNode
        self._cineSection.updateWidgets(volumeNode)
        for button in (ui.traceButton, ui.searchButton):
            setDisabledReason(button, state.noVolumeReason or state.busyReason)
        ui.readButton.visible = bool(volumeNode and frames.isBlank(volumeNode) and findSourceFile(volumeNode))
        method = self.logic.getOption(METHOD_OPTION)
        metricName = "dice" if method is Method.AUTO else f"dice_{method}"
        accuracy = formatModelAccuracy(self.logic.modelDirectory, THYROID_SEGMENTATION_MODEL, metricName, _("Dice"))
        showLines(ui.accuracyLabel, accuracy)
        showLines(ui.stepLabel, self._getMouseInstruction(state.caseView))
        examAdvice = state.caseView.advice if state.caseView else self.logic.findExamAdvice(volumeNode)
        self._thumbnailSection.updateWidgets(state, examAdvice)
        self._otherPlaneSection.updateWidgets(state, examAdvice)
        if state.caseView:
            self._updateNoduleWidgets(state.caseView)
            self._glandSection.updateWidgets(state.caseView)
            self._followUpSection.updateWidgets(state.caseView)

    def _updateNoduleWidgets(self, view: ThyroidView) -> None:
        ui, label = self.ui, view.selectedLabel
        nodule = next((nodule for nodule in self.logic.nodules(view.case) if nodule.label == label), None)
        noduleAdvice = view.advice.get_nodule_advice(label or 0)
        ui.adjustButton.checked = bool(label and contour_editor.getContourLabel(view.case) == label)
        for button in (ui.adjustButton, ui.editButton, ui.removeButton):
            setDisabledReason(button, view.noSelectionReason)
        for widget in (ui.noduleDetails, ui.sizePage, ui.levelLabel, ui.adviceLabel):
            widget.visible = bool(nodule and noduleAdvice)
        emptyText = _("No nodule is outlined. Drag a box around a missed one.")
        showLines(ui.emptyLabel, None if view.advice.nodules else emptyText)
        if nodule and noduleAdvice:
            measurements = noduleAdvice.get_view(nodule.label)
            self._calibrationSection.updateWidgets(view.case, nodule, measurements)
            self._worksheetSection.updateWidgets(view, nodule, noduleAdvice)
            showLines(ui.scopeLabel, *view.advice.notes)
            showLines(ui.suspicionLabel, *panel_text.format_suspicion(nodule))
            showLines(ui.predictionsLabel, *panel_text.format_predictions(nodule))
            showLines(ui.textureLabel, *panel_text.format_features(_("Texture (GLCM)"), nodule.texture))
            showLines(ui.shapeLabel, *panel_text.format_features(_("Shape"), nodule.shape_features))

    def _getMouseInstruction(self, view: ThyroidView | None) -> str | None:
        ui = self.ui
        if ui.mainButton.checked or ui.otherPlaneButton.checked:
            return str(_("Drag a box closely around the nodule. A right click cancels."))
        if ui.traceButton.checked:
            return str(_("Click around the nodule's edge, and right-click to finish."))
        if ui.lineButton.checked:
            return str(_("Drag from one tick of the image's scale to a distant one."))
        if ui.longAxisButton.checked or ui.shortAxisButton.checked:
            return str(_("Click both ends of the axis, or drag from one to the other."))
        if view and contour_editor.getContourLabel(view.case):
            return str(_("Drag the curve's points; Ctrl-click it to add one. Press Adjust again to finish."))
        return None

    # Switching between images and frames.

    @override
    def refreshPanel(self) -> None:
        """Also switch between a sequence's proxy and its static copy, to follow the sequence toolbar."""
        super().refreshPanel()
        isIdle = self.isEntered and not self.isRefreshing and not self.jobQueue.currentJob
        if isIdle and (requestedFrame := self._cineSection.pollRequestedFrame()):
            self._switchToVolume(*requestedFrame)

    @override
    def showVolumeInViews(self) -> None:
        super().showVolumeInViews()
        frames.applyNativeGreyScale(self.volumeNode)
        if not self.selectedLabel and (case := self.case):
            self.selectedLabel = next(iter(segmentations.getSegmentLabels(case.segmentationNode)), None)

    @override
    def selectLesion(self, label: int | None) -> None:
        """Also switch to the image that contains the segment, if that is another image of the exam."""
        case = self.case
        if case and contour_editor.getContourLabel(case) not in (None, label):
            self._stopContourEditing(case)
        if case and (owner := exam.findCaseByLabel(exam.getExamCases(case), label)) and owner != case:
            self.actions.startJob(
                self.logic.update(owner), _("Measuring"), lambda _result: self._selectLesionInCase(owner, label)
            )
        else:
            super().selectLesion(label)

    def _selectLesionInCase(self, case: ThyroidCase, label: int | None) -> None:
        self._switchToVolume(case.volumeNode)
        super().selectLesion(label)

    def _switchToVolume(self, volumeNode: MrmlNode, frameIndex: int | None = None) -> None:
        """Select and show `volumeNode`. The zoom is kept between a sequence and its static copy."""
        if volumeNode is not self.volumeNode:
            proxyNode = sequences.getProxyNode(volumeNode)
            isSameSequence = proxyNode and proxyNode is sequences.getProxyNode(self.volumeNode)
            slice_views.showVolume(volumeNode, fitToView=not isSameSequence)
            self.ui.volumeSelector.setCurrentNode(volumeNode)
        if frameIndex is not None:
            frames.showFrame(volumeNode, frameIndex)
        super().refreshPanel()

    # Actions.

    @override
    def onMainButton(self) -> None:
        toggleDragPrompt(self.prompts, self.ui.mainButton, self.volumeNode, self._segmentFromBox, isBox=True)

    def _segmentFromBox(self, corners_lps_mm: list[Point]) -> None:
        prompts = createBoxPrompts(self.volumeNode, corners_lps_mm)
        self._startSegmentation(self.logic.segmentNodules(self.volumeNode, prompts))

    def _segmentFromContour(self, points_lps_mm: list[Point]) -> None:
        asDrawn = self.logic.getOption(AS_DRAWN_OPTION)
        self._startSegmentation(self.logic.segmentFromContour(self.volumeNode, points_lps_mm, asDrawn))

    def _detectNodules(self) -> None:
        self.prompts.stopPrompt()
        prompts = SegmentationPrompts(frames.getDisplayedFrameIndex(self.volumeNode))
        self._startSegmentation(self.logic.segmentNodules(self.volumeNode, prompts))

    def _startSegmentation(self, job: JobCoroutine[AddedNodules]) -> None:
        self.actions.startJob(job, _("Outlining"), self._onNodulesAdded)

    def _onNodulesAdded(self, addedNodules: AddedNodules) -> None:
        case, labels = addedNodules
        if nodule := case.findings.getNodule(labels[0] if labels else None):
            self._switchToVolume(case.volumeNode, nodule.frame)
            self.selectedLabel = nodule.label
            isCalibrated = nodule.region_pixel_mm or getEffectiveCalibration(case, nodule.label).toScale()
            self.tabs.showPageOf(self.ui.noduleDetails if isCalibrated else self.ui.sizePage)
            self.ui.tabWidget.widget(0).verticalScrollBar().value = 0  # The worksheet starts at its top.
        else:
            self.actions.showMessage(_("The search found no new nodule."))
        self.refreshPanel()

    def _reloadFromFile(self) -> None:
        self.actions.startJob(self.logic.reloadFromFile(self.volumeNode), _("Reading"), self._switchToVolume)

    def _toggleContourEditing(self, case: ThyroidCase, label: int) -> None:
        self.prompts.stopPrompt()
        if contour_editor.getContourLabel(case) == label:
            self._stopContourEditing(case)
        elif nodule := case.findings.getNodule(label):
            frames.showFrame(case.volumeNode, nodule.frame)
            self.actions.startJob(self.logic.startContourEditing(case, label), _("Measuring"))

    def _stopContourEditing(self, case: ThyroidCase) -> None:
        self.actions.startJob(self.logic.stopContourEditing(case), _("Measuring"))
