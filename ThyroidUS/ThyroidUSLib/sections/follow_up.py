"""The section that compares the exam with a saved result, or a nodule with typed prior sizes."""

from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from lesioncad.guidelines.tirads import TiradsLevel
from lesioncad.report.formatting import format_count, join_nonempty
from lesioncad.report.thyroid.impression import format_prior_nodule
from lesioncad.slicer_common.widgets.controls import ComboBoxControl, createEnumControl, setDisabledReason, showLines
from lesioncad.thyroid.review import NoduleReview
from ThyroidUSLib.logic import ThyroidUSLogic
from ThyroidUSLib.panel_types import ThyroidActions, ThyroidBindings, ThyroidSelection, ThyroidView
from ThyroidUSLib.scene.exam import ThyroidCase
from ThyroidUSLib.sections.axes import bindAxes


class FollowUpSection:
    def __init__(
        self,
        ui: Any,
        selection: ThyroidSelection,
        logic: ThyroidUSLogic,
        actions: ThyroidActions,
        bindings: ThyroidBindings,
    ) -> None:
        self._ui, self._logic, self._actions = ui, logic, actions
        actions.connectCaseButton(ui.priorButton, self._choosePriorResult)
        actions.connectCaseButton(ui.clearPriorButton, lambda case: logic.setPriorExam(case, None))
        bindAxes(
            bindings,
            (ui.priorLengthSpin, ui.priorWidthSpin, ui.priorDepthSpin),
            lambda view: self._getNoduleReview(view).prior_axes_mm,
            lambda case, axes_mm: logic.changeNodule(case, selection.selectedLabel or 0, prior_axes_mm=axes_mm),
        )
        bindings.bindLesionControl(
            createEnumControl(ui.priorLevelBox, TiradsLevel),
            lambda view: self._getNoduleReview(view).prior_level,
            lambda case, label, level: logic.changeNodule(case, label, prior_level=level),
        )
        matchControl = ComboBoxControl[int | None](ui.priorMatchBox)
        bindings.bindChoices(matchControl, self._buildMatchChoices)
        bindings.bindLesionControl(
            matchControl,
            lambda view: self._getNoduleReview(view).prior_number,
            lambda case, label, number: logic.changeNodule(case, label, prior_number=number),
        )

    def updateWidgets(self, view: ThyroidView) -> None:
        ui, review = self._ui, self._logic.getReview(view.case)
        noPriorReason = _("No saved result is compared.") if review.prior_nodules is None else None
        summary = join_nonempty(review.prior_date, format_count(len(review.prior_nodules or ()), "nodule"))
        showLines(ui.priorLabel, None if noPriorReason else _("Prior exam: {summary}").format(summary=summary))
        setDisabledReason(ui.clearPriorButton, noPriorReason)
        setDisabledReason(ui.priorMatchBox, noPriorReason or view.noSelectionReason)
        for box in (ui.priorLengthSpin, ui.priorWidthSpin, ui.priorDepthSpin, ui.priorLevelBox):
            setDisabledReason(box, view.noSelectionReason)

    def _getNoduleReview(self, view: ThyroidView) -> NoduleReview:
        return self._logic.getNoduleReview(view.case, view.advice, view.selectedLabel)

    def _buildMatchChoices(self, view: ThyroidView) -> dict[int | None, str]:
        priorNodules = self._logic.getReview(view.case).prior_nodules or ()
        choices: dict[int | None, str] = {None: _("The only one at its position"), 0: _("None of the prior nodules")}
        return choices | {nodule.number: f"Prior {format_prior_nodule(nodule)}" for nodule in priorNodules}

    def _choosePriorResult(self, case: ThyroidCase) -> None:
        caption = _("Choose the exported folder of the earlier exam")
        if directory := qt.QFileDialog.getExistingDirectory(self._ui.priorButton, caption, ""):
            self._actions.startJob(self._logic.compareWithResult(case, Path(directory)), _("Reading"))
