"""LiverSeg's panel."""

from typing import override

from slicer.i18n import tr as _

from lesioncad.guidelines.recist import NewLesionCall
from lesioncad.images.grid import Point
from lesioncad.liver.advice import LiverAdvice
from lesioncad.liver.findings import PARENCHYMA_LABEL, LiverFindings
from lesioncad.liver.review import Couinaud, LesionReview, LiverReview
from lesioncad.report.liver import panel_text
from lesioncad.slicer_common.widgets.base import LesionPanel
from lesioncad.slicer_common.widgets.controls import (
    CheckBoxControl,
    ComboBoxControl,
    SpinBoxControl,
    createEnumControl,
    createYesNoControl,
    setDisabledReason,
    showLines,
)
from lesioncad.slicer_common.widgets.input_section import InputSection
from lesioncad.slicer_common.widgets.prior_section import PriorSection
from lesioncad.slicer_common.widgets.view_state import CaseView, ViewState
from LiverSegLib.correction_section import CorrectionSection
from LiverSegLib.logic import SKIP_CRF_OPTION, LiverSegLogic
from LiverSegLib.planning_section import PlanningSection

type LiverView = CaseView[LiverFindings, LiverReview, LiverAdvice]


class LiverSegWidget(LesionPanel[LiverFindings, LiverReview, LesionReview, LiverAdvice]):
    logic: LiverSegLogic
    windowLevelHu = (200, 80)

    @override
    def createLogic(self) -> LiverSegLogic:
        return LiverSegLogic()

    @override
    def setupModule(self) -> None:
        ui = self.ui
        ui.mainButton.text = _("Segment liver and tumours")
        ui.mainButton.toolTip = _("Outline and measure the liver and every tumour in a contrast CT.")
        self.inputSection = InputSection(self, self.logic.importSegmentation)
        self.priorSection = PriorSection(ui.priorContainer, self, self.logic, self.actions, self.bindings)
        self.bindings.bindOption(CheckBoxControl(ui.skipCrfBox), SKIP_CRF_OPTION)
        self._connectLesionWidgets()
        self._connectGuidelineWidgets()
        self.correctionSection, self.planningSection = CorrectionSection(self), PlanningSection(self)
        self.tabs.addPage(_("Lesion"), ui.lesionPage)
        self.tabs.addPage(_("Criteria"), ui.recistSection, ui.milanSection)
        self.tabs.addPage(_("Plan"), ui.anatomySection, ui.resectionSection)
        self.addAdviceWidgets(ui.liverLabel)

    @override
    def exit(self) -> None:
        super().exit()
        self._updateSections(None)

    @override
    def cleanup(self) -> None:
        self._updateSections(None)
        super().cleanup()

    @override
    def updateWidgets(self, state: ViewState[LiverFindings, LiverReview, LiverAdvice]) -> None:
        self.inputSection.updateWidgets(state)
        self.priorSection.updateWidgets(state)
        if view := state.caseView:
            review = self.logic.getReview(view.case)
            self._updateLesionWidgets(view)
            self._updateGuidelineWidgets(view, review)
        self._updateSections(state.caseView)

    def _updateSections(self, view: LiverView | None) -> None:
        self.correctionSection.updateWidgets(view)
        self.planningSection.updateWidgets(view)

    # Lesions.

    def _connectLesionWidgets(self) -> None:
        ui, actions, bindings = self.ui, self.actions, self.bindings
        bindings.bindLesionField(
            createEnumControl(ui.couinaudBox, Couinaud, _("Automatic")), lambda lesion: lesion.couinaud
        )
        bindings.bindLesionField(CheckBoxControl(ui.benignBox), lambda lesion: lesion.benign)
        bindings.bindReviewField(CheckBoxControl(ui.confirmedBox), lambda review: review.confirmed)
        self.prompts.connectPointButton(ui.addButton, self._addTumour)
        actions.connectCaseButton(ui.drawButton, self.drawLesion)
        actions.connectCaseButton(
            ui.editButton, lambda case: self.editLesionSegment(case, self.selectedLabel or PARENCHYMA_LABEL)
        )
        actions.connectLesionButton(ui.removeButton, self.removeLesion)

    def _updateLesionWidgets(self, view: LiverView) -> None:
        ui = self.ui
        recistHeadline = panel_text.format_recist_summary(view.advice)[0]
        showLines(ui.liverLabel, *panel_text.format_liver_summary(view.findings, view.advice), recistHeadline)
        showLines(ui.notesLabel, *panel_text.format_advice_notes(view.advice))
        for widget in (ui.couinaudBox, ui.benignBox, ui.removeButton):
            setDisabledReason(widget, view.noSelectionReason)

    def _addTumour(self, points_lps_mm: list[Point]) -> None:
        if case := self.case:
            self.actions.startJob(self.logic.addTumour(case, points_lps_mm[0]), _("Outlining"), self.selectLesion)

    # RECIST and the transplant criteria.

    def _connectGuidelineWidgets(self) -> None:
        ui, logic, actions, bindings = self.ui, self.logic, self.actions, self.bindings
        bindings.bindLesionControl(
            CheckBoxControl(ui.targetBox),
            lambda view: view.selectedLabel in view.advice.recist.labels,
            logic.setRecistTarget,
        )
        actions.connectCaseButton(
            ui.acceptButton, lambda case: logic.changeReview(case, targets=logic.advice(case).recist.labels)
        )
        actions.connectCaseButton(ui.proposeButton, lambda case: logic.changeReview(case, targets=None))
        newLesionChoices = {
            None: _("New lesion: not judged"),
            NewLesionCall.EQUIVOCAL: _("New lesion: equivocal"),
            NewLesionCall.UNEQUIVOCAL: _("New lesion: unequivocal"),
        }
        bindings.bindLesionField(ComboBoxControl(ui.newLesionBox, newLesionChoices), lambda lesion: lesion.new_lesion)
        bindings.bindReviewField(CheckBoxControl(ui.nonTargetBox), lambda review: review.non_target_progression)
        bindings.bindReviewField(CheckBoxControl(ui.baselineBox), lambda review: review.prior_is_baseline)
        bindings.bindReviewField(SpinBoxControl(ui.baselineSpin), lambda review: review.baseline_sum_mm)
        bindings.bindReviewField(SpinBoxControl(ui.nadirSpin), lambda review: review.nadir_sum_mm)
        bindings.bindReviewField(CheckBoxControl(ui.carcinomaBox), lambda review: review.hepatocellular_carcinoma)
        bindings.bindReviewField(createYesNoControl(ui.invasionBox), lambda review: review.vascular_invasion)
        bindings.bindReviewField(createYesNoControl(ui.spreadBox), lambda review: review.extrahepatic_spread)

    def _updateGuidelineWidgets(self, view: LiverView, review: LiverReview) -> None:
        ui = self.ui
        showLines(ui.recistLabel, *panel_text.format_recist_summary(view.advice))
        showLines(ui.milanLabel, *panel_text.format_transplant_summary(view.advice))
        isBenign = review.get_lesion_review(view.selectedLabel or 0).benign
        setDisabledReason(ui.targetBox, _("A benign lesion is no target.") if isBenign else view.noSelectionReason)
        setDisabledReason(ui.newLesionBox, _("A benign lesion is not counted.") if isBenign else view.noSelectionReason)
        priorCase = self.logic.getPriorCase(view.case)
        hasStoredBaseline = bool(priorCase and self.logic.getHistory(priorCase).recist)
        baselineReason = _("An earlier visit is the baseline.") if hasStoredBaseline else None
        setDisabledReason(ui.baselineBox, baselineReason if priorCase else _("Choose a prior scan."))
        for spinBox in (ui.baselineSpin, ui.nadirSpin):
            setDisabledReason(
                spinBox,
                _("The prior scan gives this sum.") if review.prior_is_baseline and not hasStoredBaseline else None,
            )
        setDisabledReason(ui.acceptButton, None if review.targets is None else _("You have chosen the targets."))
        setDisabledReason(ui.proposeButton, _("The targets are as proposed.") if review.targets is None else None)
