"""The exam's guideline assessment, the patient's risk factors, and the changes since the prior scan."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from lesioncad.guidelines.brock import Sex
from lesioncad.guidelines.fleischner import Risk
from lesioncad.guidelines.lung_rads import IncompleteReason
from lesioncad.lung.review import Setting
from lesioncad.report.chest import panel_text
from lesioncad.slicer_common.logic.follow_up import getLesionMatches
from lesioncad.slicer_common.scene import slice_views
from lesioncad.slicer_common.widgets.choice_buttons import ChoiceButtonsControl
from lesioncad.slicer_common.widgets.controls import (
    CheckBoxControl,
    ComboBoxControl,
    SpinBoxControl,
    createEnumControl,
    createYesNoControl,
    showLines,
)
from lesioncad.slicer_common.widgets.view_state import LesionSelector
from NoduleCADLib.logic import ChestCase, NoduleCADLogic
from NoduleCADLib.panel_types import ChestActions, ChestBindings, ChestView

_SETTING_KEY = "LesionCAD/NoduleSetting"


class ExamSection:
    def __init__(
        self, ui: Any, selector: LesionSelector, logic: NoduleCADLogic, actions: ChestActions, bindings: ChestBindings
    ) -> None:
        self._ui = ui
        self._selector = selector
        self._logic = logic
        self._actions = actions
        self._nextUnmatchedIndex = 0
        settingChoices = {
            None: _("Not chosen"),
            Setting.SCREENING: _("Screening (Lung-RADS v2022)"),
            Setting.INCIDENTAL: _("Incidental (Fleischner 2017)"),
            Setting.BTS: _("By volume (BTS 2015)"),
        }
        bind = bindings.bindReviewField
        bindings.bindControl(
            ComboBoxControl(ui.settingBox, settingChoices), lambda view: view.review.setting, self._setSetting
        )
        answers = {True: _("Yes"), False: _("No")}
        bind(createEnumControl(ui.incompleteBox, IncompleteReason, _("No")), lambda review: review.incomplete)
        bind(CheckBoxControl(ui.otherFindingBox), lambda review: review.significant_other_finding)
        bind(CheckBoxControl(ui.coveredBox), lambda review: review.lungs_fully_covered)
        bind(SpinBoxControl(ui.ageSpin), lambda review: review.patient.age_years)
        bind(createEnumControl(ui.sexBox, Sex), lambda review: review.patient.sex)
        bind(createEnumControl(ui.riskBox, Risk), lambda review: review.patient.risk)
        bind(ChoiceButtonsControl(ui.familyButtons, answers, 2), lambda review: review.patient.family_history)
        bind(ChoiceButtonsControl(ui.emphysemaButtons, answers, 2), lambda review: review.patient.emphysema)
        bind(createYesNoControl(ui.knownCancerBox), lambda review: review.patient.known_cancer)
        bind(createYesNoControl(ui.immuneBox), lambda review: review.patient.immunosuppressed)
        bindings.bindControl(CheckBoxControl(ui.confirmedBox), lambda view: view.review.confirmed, logic.setConfirmed)
        actions.connectCaseButton(ui.unmatchedButton, self._showNextUnmatchedPriorNodule)

    def updateWidgets(self, view: ChestView) -> None:
        ui, advice, setting = self._ui, view.advice, view.review.setting
        priorCase = self._logic.getPriorCase(view.case)
        showLines(ui.assessmentLabel, *panel_text.format_exam_assessment(advice))
        showLines(ui.reasonsLabel, *panel_text.format_assessment_reasons(advice))
        showLines(ui.limitsLabel, *panel_text.format_limitations(advice))
        showLines(ui.followUpLabel, *panel_text.format_follow_up(advice, priorCase.review if priorCase else None))
        ui.coveredBox.visible = bool(view.findings.notes.lungs_partly_covered)
        ui.screeningInputs.visible = setting is Setting.SCREENING
        ui.incidentalInputs.visible = setting is Setting.INCIDENTAL
        ui.priorCategoryRow.visible = bool(advice.follow_up) and setting is Setting.SCREENING
        ui.unmatchedButton.visible = any(match.label is None for match in getLesionMatches(advice))

    def applyRememberedSetting(self, case: ChestCase) -> None:
        """Give a case without a setting the one that the reader chose last."""
        if not case.review.setting and (setting := slicer.app.userSettings().value(_SETTING_KEY)) in Setting:
            self._logic.setDefaultSetting(case, Setting(setting))

    def _setSetting(self, case: ChestCase, setting: Setting | None) -> None:
        slicer.app.userSettings().setValue(_SETTING_KEY, str(setting or ""))
        self._logic.changeReview(case, setting=setting)

    def _showNextUnmatchedPriorNodule(self, case: ChestCase) -> None:
        unmatched = [match for match in getLesionMatches(self._logic.advice(case)) if match.label is None]
        match = unmatched[self._nextUnmatchedIndex % len(unmatched)]
        self._nextUnmatchedIndex += 1
        self._selector.selectLesion(None)
        slice_views.centreViewsOnPoint(match.centre_lps_mm)
        message = _("The views show where nodule {label} of the prior scan would be.")
        self._actions.showMessage(message.format(label=match.prior_label))
