"""The controls that step through the candidates, accept or reject them, and set the sensitivity."""

from typing import Any

from slicer.i18n import tr as _

from lesioncad.report.chest import panel_text
from lesioncad.report.formatting import format_quantity
from lesioncad.slicer_common.widgets.controls import SliderControl, setDisabledReason, showLines
from lesioncad.slicer_common.widgets.shortcuts import addButtonShortcut
from lesioncad.slicer_common.widgets.view_state import LesionSelector
from NoduleCADLib.logic import ChestCase, NoduleCADLogic
from NoduleCADLib.panel_types import ChestActions, ChestBindings, ChestView

_SLIDER_MAXIMUM = 100


class CandidatesSection:
    def __init__(
        self, ui: Any, selector: LesionSelector, logic: NoduleCADLogic, actions: ChestActions, bindings: ChestBindings
    ) -> None:
        self._ui = ui
        self._selector = selector
        self._logic = logic
        addButtonShortcut(ui.acceptButton, "A")
        addButtonShortcut(ui.rejectButton, "X")
        actions.connectLesionButton(ui.acceptButton, lambda case, label: self._setAccepted(case, label, True))
        actions.connectLesionButton(ui.rejectButton, lambda case, label: self._setAccepted(case, label, False))
        actions.connectCaseButton(ui.defaultButton, lambda case: logic.changeReview(case, threshold=None))
        bindings.bindControl(
            SliderControl(ui.sensitivitySlider, _SLIDER_MAXIMUM),
            lambda view: _toSliderPosition(_getThreshold(view)),
            self._setThreshold,
        )

    def updateWidgets(self, view: ChestView) -> None:
        ui = self._ui
        showLines(ui.countLabel, *panel_text.format_nodule_counts(view.findings, view.review))
        ui.stepRow.visible = bool(view.rows)
        for button in (ui.acceptButton, ui.rejectButton):
            setDisabledReason(button, view.noSelectionReason)
        ui.sensitivityRow.visible = view.findings.notes.was_searched
        ui.thresholdLabel.text = _("score from {score}").format(score=format_quantity(_getThreshold(view), digits=2))
        isDefault = view.review.threshold is None
        setDisabledReason(ui.defaultButton, _("The sensitivity is the default.") if isDefault else None)

    def selectNextUndecided(self, case: ChestCase) -> None:
        """Select the next undecided candidate, wrapping around after the last, or else the deciding nodule."""
        rows, selectedLabel = self._logic.buildTableRows(case), self._selector.selectedLabel or 0
        undecidedLabels = [
            nodule.label
            for nodule in case.findings.nodules
            if nodule.label in rows and case.review.get_lesion_review(nodule.label).is_undecided(nodule)
        ]
        if undecidedLabels:
            self._selector.selectLesion(min(undecidedLabels, key=lambda label: (label < selectedLabel, label)))
        elif self._logic.listed(case):
            self._selector.selectLesion(next(iter(rows)))

    def _setAccepted(self, case: ChestCase, label: int, accepted: bool) -> None:
        self._logic.changeLesion(case, label, accepted=accepted)
        self.selectNextUndecided(case)

    def _setThreshold(self, case: ChestCase, sliderPosition: int) -> None:
        """The position of the default threshold stores None, so that its unrounded value applies."""
        isDefault = sliderPosition == _toSliderPosition(case.findings.notes.default_threshold or 0.0)
        threshold = (_SLIDER_MAXIMUM - sliderPosition) / _SLIDER_MAXIMUM
        self._logic.changeReview(case, threshold=None if isDefault else threshold)


def _getThreshold(view: ChestView) -> float:
    threshold = view.review.threshold
    return (view.findings.notes.default_threshold or 0.0) if threshold is None else threshold


def _toSliderPosition(threshold: float) -> int:
    """The slider shows sensitivity, so the threshold falls towards the right."""
    return round(_SLIDER_MAXIMUM * (1 - threshold))
